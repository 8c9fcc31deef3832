"""A trial on model.safetensors of sentence-transformers/all-MiniLM-L6-v2, whose path is in LANECRYPT_MINILM."""

import os
from pathlib import Path

import pytest

import lanecrypt as lc
from lanecrypt._cli import main
from references import seal
from tensor_samples import KEY, all_contents, assert_fingerprints

pytestmark = pytest.mark.slow


@pytest.fixture
def original():
    if not os.environ.get("LANECRYPT_MINILM"):
        pytest.skip("set LANECRYPT_MINILM to the path of all-MiniLM-L6-v2's model.safetensors")
    return Path(os.environ["LANECRYPT_MINILM"])


def test_real_weights_survive_and_a_flipped_bit_is_named(original, device_name, tmp_path, capsys):
    torch, path = pytest.importorskip("torch"), tmp_path / "model.enc"
    weights, to = pytest.importorskip("safetensors.torch").load_file(original), device_name.replace("opencl", "cpu")
    before = lc.fingerprint(weights, device=device_name)
    assert_fingerprints(before, weights)

    lc.save_tensors(weights, path, KEY, device=device_name)
    loaded = lc.load_tensors(path, KEY, framework="torch", to=to, device=device_name)
    assert all_contents(loaded) == all_contents(weights)
    assert lc.fingerprint(loaded) == before

    name = "encoder.layer.3.attention.self.key.weight"
    loaded[name].view(torch.int32)[200, 100] ^= 1
    assert lc.fingerprint(loaded, device=device_name).diff(before) == [name]

    path.write_bytes(seal(original.read_bytes(), KEY))
    (tmp_path / "key").write_text(KEY.hex())
    options = "--key-file", str(tmp_path / "key"), "--device", device_name
    assert main(["fingerprint", *options, str(original), str(path)]) == 0
    assert capsys.readouterr().out == f"{before}  {original}\n{before}  {path}\n"
    path.unlink()
