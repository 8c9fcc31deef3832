"""`fingerprint` of pairs, paths and sharded arrays, with a cast, and `explain`."""

import io
import json
import tempfile
import tracemalloc
import weakref
from array import array as Array
from pathlib import Path

import numpy as np
import pytest

import lanecrypt as lc
from both_formats import in_both_formats
from folder_samples import sharded_model
from lanecrypt._models import casting
from processes import python
from real_age import ALICE
from tensor_samples import KEY, Counted, assert_fingerprints, awkward, noise, use_small_pieces

FLOATS = np.random.default_rng(0).normal(size=(3, 50, 70))
MIXED = {
    "wide": FLOATS, "single": FLOATS.astype("f4").T, "half": FLOATS.astype("f2"), "0-d": np.array(0.1, "f4"),
    "empty": np.ones((0, 2), "f4"), "count": np.arange(5), "mask": np.ones(3, bool), "complex": np.ones(2, "c8"),
}  # fmt: skip


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pairs_are_held_one_at_a_time_and_may_share_a_buffer():
    tensors, alive, shared = awkward(), [], np.zeros(3)

    def pairs():
        for name, tensor in tensors.items():
            assert not any(each() is not None for each in alive)
            alive.append(weakref.ref((box := [tensor.copy()])[0]))
            yield name, box.pop()

    assert_fingerprints(lc.fingerprint(pairs()), tensors)
    reused = lc.fingerprint((name, np.add(shared, 1, out=shared)) for name in "ab")
    assert_fingerprints(reused, {"a": np.full(3, 1.0), "b": np.full(3, 2.0)})
    assert lc.fingerprint([*tensors.items()]) == lc.fingerprint(tensors.items()) == lc.fingerprint(tensors)


@pytest.mark.parametrize(
    ("given", "options", "kind", "words"),
    [
        ([("a", FLOATS), ("a", FLOATS)], {}, ValueError, "'a' comes twice"),
        (iter([FLOATS]), {}, TypeError, "a pair of a name and a tensor, not ndarray"),
        ([(1, FLOATS)], {}, TypeError, "1 is int"),
        (MIXED, {"key": KEY}, TypeError, "a fingerprint itself has no key"),
        (MIXED, {"dtype": "int8"}, ValueError, "a floating type"),
        (Array("f", [1]), {"dtype": "float16"}, TypeError, "cannot be cast"),
        ("absent.safetensors", {}, FileNotFoundError, "absent.safetensors"),
    ],
    ids=range(7),
)
def test_bad_arguments(given, options, kind, words):
    with pytest.raises(kind, match=words):
        lc.fingerprint(given, **options)


def test_a_path_given_for_bytes_is_told_what_takes_a_file():
    Path("file").touch()
    for path in "file", Path("file"):
        for call, words in (lambda x: lc.encrypt(x, KEY), "encrypt_stream"), (lambda x: lc.encrypt(b"", x), "Key.read"):
            with pytest.raises(TypeError, match=words) as caught:
                call(path)
            assert "encode" not in str(caught.value)


def test_files_and_folders_plain_and_encrypted():
    tensors = {name: each.copy() for name, each in MIXED.items()}
    lc.encrypt_folder(sharded_model("folder", tensors), "sealed", ALICE), lc.save_tensors(tensors, "file", KEY)
    for path, key in ("folder", None), (Path("folder"), KEY), ("sealed", ALICE), (Path("file"), KEY):
        assert_fingerprints(lc.fingerprint(path, key=key), tensors)
    assert_fingerprints(lc.fingerprint(io.BytesIO(Path("file").read_bytes()), key=KEY), tensors)
    with tempfile.NamedTemporaryFile() as file:  # It is not of io's classes.
        lc.save_tensors(tensors, file, KEY), file.seek(0)
        assert_fingerprints(lc.fingerprint(file, key=KEY), tensors)
    for path in "sealed", "file":
        with pytest.raises(ValueError, match="it needs its key"):
            lc.fingerprint(path)


@pytest.mark.parametrize("at_a_time", [60, 1 << 24])
def test_dtype_casts_only_floats_in_every_library_and_in_a_file(torch, to, at_a_time, monkeypatch):
    monkeypatch.setattr(casting, "_AT_A_TIME", at_a_time)
    tensors = {name: torch.from_numpy(each).to(to) for name, each in MIXED.items()}
    tensors["trained"] = torch.nn.Parameter(tensors["single"])
    expected = {name: each.bfloat16() if each.is_floating_point() else each for name, each in tensors.items()}
    lc.save_tensors(tensors, "file", KEY)
    for dtype in torch.bfloat16, "bfloat16", "BF16":
        assert_fingerprints(lc.fingerprint(tensors, dtype=dtype), expected)
    lc.decrypt_stream("file", "plain", KEY)
    for path in "file", "plain":
        assert_fingerprints(lc.fingerprint(path, key=KEY, dtype=torch.bfloat16), expected)
    assert lc.fingerprint(tensors["single"], dtype="bf16") == lc.fingerprint(expected["single"])
    jax, alike = pytest.importorskip("jax"), {"single": expected["single"]}
    for array in MIXED["single"], MIXED["single"].astype(">f4"), jax.device_put(MIXED["single"]):
        assert_fingerprints(lc.fingerprint({"single": array}, dtype=jax.numpy.bfloat16), alike)


@in_both_formats
def test_a_cast_reads_a_file_once(kind, device_name, monkeypatch):
    """Runs of tensors that are cast and that are not take turns, and meet inside chunks."""
    use_small_pieces(monkeypatch)
    sizes = 90_001, 3, 400_000, 0, 70_000, 0, 5, 300_000, 200_003
    tensors = {str(at): np.arange(size, dtype="if"[at % 3 % 2] + "4") for at, size in enumerate(sizes)}
    tensors["last"] = np.ones(1 << 20, "f4")
    expected = {name: each.astype("f8") if each.dtype.kind == "f" else each for name, each in tensors.items()}
    lc.save_tensors(tensors, "file", kind.key)
    for data in (sealed := Path("file").read_bytes()), kind.unseal(sealed):
        found = lc.fingerprint(file := Counted(data), key=kind.key, dtype="float64", device=device_name)
        assert_fingerprints(found, expected)
        assert len(data) <= file.count < 1.2 * len(data)


def test_a_cast_does_not_copy_a_tensor_whole(monkeypatch):
    monkeypatch.setattr(casting, "_AT_A_TIME", 1 << 16)
    array = np.ones((2, 1 << 21), "f4")
    expected = lc.fingerprint(array.astype("f2"))
    lc.fingerprint(array[:, :200_000], dtype="float16")
    tracemalloc.start()
    found, peak = lc.fingerprint(array, dtype=np.float16), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == expected and peak < array.nbytes / 8


def test_a_sharded_jax_array_is_gathered_and_let_go_to_hash_it_and_to_save_it():
    pytest.importorskip("jax")
    program = """
        import tracemalloc, jax, numpy as np, lanecrypt as lc
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

        mesh, whole = Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b")), np.random.rand(1024, 1024).astype("f4")
        ways = [P("a", "b"), P(None, "a"), P(("a", "b"))] * 3 + [P()]
        arrays = {str(at): jax.device_put(whole, NamedSharding(mesh, way)) for at, way in enumerate(ways)}
        expected = lc.fingerprint(dict.fromkeys(arrays, whole))
        tracemalloc.start()
        print(lc.fingerprint(arrays) == expected, tracemalloc.get_traced_memory()[1] < 2 * whole.nbytes)
        lc.save({"warm": whole}, "file", bytes(32)), tracemalloc.reset_peak()
        lc.save(arrays | {"tied": arrays["0"]}, "file", bytes(32))
        print(tracemalloc.get_traced_memory()[1] < 4 * whole.nbytes, lc.fingerprint("file", key=bytes(32)) == expected)
    """
    assert python(program, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4", LANECRYPT_THREADS="1").split() == ["True"] * 4


def test_explain():
    before = {name: noise((6, 4), "float32") for name in ("same", "bit", "shape", "dtype", "both", "gone")}
    after = before | {"bit": -before["bit"], "shape": before["shape"].reshape(4, 6), "new": before["gone"]}
    after |= {"dtype": before["dtype"].view("int32"), "both": before["both"].view("uint8")}
    del after["gone"]
    old, new, read = lc.fingerprint(before), lc.fingerprint(after), lc.Fingerprint.from_json
    reasons = {"bit": "values", "both": "dtype", "dtype": "dtype", "gone": "missing", "new": "extra", "shape": "shape"}
    assert old.explain(new) == old.explain(read(new.to_json(details=True))) == reasons and old.explain(old) == {}
    assert old.explain(read(new.to_json())) == dict.fromkeys(reasons, "unknown") | {"gone": "missing", "new": "extra"}
    assert lc.fingerprint(np.ones(2)).explain(lc.fingerprint(np.ones(3))) == {"": "shape"}
    for details in {}, dict.fromkeys(after, 1):
        with pytest.raises(ValueError, match="details"):
            read(json.dumps(json.loads(new.to_json()) | {"details": details}))
