import json
import os
import tracemalloc

import numpy as np
import pytest

import lanecrypt as lc
from lanecrypt._interop.arrays import libraries
from lanecrypt._messages.chunked import Sealer
from references import seal, unseal
from tensor_samples import (
    CHUNK,
    KEY,
    NAMES,
    PREAMBLE,
    SEALED_CHUNK,
    all_contents,
    awkward,
    noise,
    safetensors_file,
    use_small_pieces,
)

LAYERS = {name: noise((3 * CHUNK,), seed=i) for i, name in enumerate("abc")}
"""After a short header, a is in chunks 0 to 3, b in 3 to 6, and c in 6 to 9, which closes the file."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.enc"


@pytest.fixture
def safetensors():
    pytest.importorskip("safetensors.numpy")
    return pytest.importorskip("safetensors")


def start_of(chunk):
    return PREAMBLE + chunk * SEALED_CHUNK


def flipped(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return changed


def opened_by_others(safetensors, path, key=KEY, context=b""):
    found = safetensors.deserialize(unseal(path.read_bytes(), key, context))
    return {name: (each["dtype"], tuple(each["shape"]), bytes(each["data"])) for name, each in found}


@pytest.mark.parametrize("small_pieces", [False, True])
def test_every_layout_is_saved_and_loaded(path, safetensors, device_name, small_pieces, monkeypatch):
    if small_pieces:
        use_small_pieces(monkeypatch)
    tensors = awkward()
    lc.save_tensors(tensors, path, KEY, context=b"v7", device=device_name)
    assert opened_by_others(safetensors, path, context=b"v7") == all_contents(tensors)
    loaded = lc.load_tensors(path, KEY, context=b"v7", device=device_name)
    assert list(loaded) == list(tensors)
    assert all_contents(loaded) == all_contents(tensors)
    assert all(each.flags.writeable and each.flags.aligned for each in loaded.values())
    assert not np.shares_memory(loaded["plain"], loaded["tied"])


@pytest.mark.parametrize("key", [KEY[:16], KEY], ids=["128", "256"])
def test_files_pass_both_ways(path, safetensors, key):
    tensors = {dtype: noise((50, 41), dtype) for dtype in ("uint8", "float16", "int64", "bool")}
    path.write_bytes(seal(safetensors.numpy.save(tensors, {"epoch": "3"}), key, b"run"))
    assert all_contents(lc.load_tensors(str(path), key, context=b"run")) == all_contents(tensors)
    assert lc.load_metadata(path, key, context=b"run") == {"epoch": "3"}
    lc.save_tensors(tensors, path, key, metadata={"n\u00e9": "\U0001f511"})
    assert opened_by_others(safetensors, path, key) == all_contents(tensors)
    path.write_bytes(unseal(path.read_bytes(), key))
    with safetensors.safe_open(path, "numpy") as plain:
        assert plain.metadata() == {"n\u00e9": "\U0001f511"}


def test_tensors_are_aligned_in_the_file(path):
    lc.save_tensors({dtype: noise((3,), dtype) for dtype in ("uint8", "int16", "float32", "int64")}, path, KEY)
    plain = unseal(path.read_bytes(), KEY)
    start = 8 + int.from_bytes(plain[:8], "little")
    for dtype, entry in json.loads(plain[8:start]).items():
        assert (start + entry["data_offsets"][0]) % np.dtype(dtype).itemsize == 0


@pytest.mark.parametrize("total", [chunks * CHUNK + more for chunks in (1, 3, 6) for more in (-1, 0, 1)])
def test_files_that_end_at_the_edge_of_a_chunk_or_a_piece(path, safetensors, device_name, total, monkeypatch):
    use_small_pieces(monkeypatch)
    tensors = {"w": noise((total - 72,))}
    lc.save_tensors(tensors, path, KEY, device=device_name)
    assert len(unseal(path.read_bytes(), KEY)) == total
    assert opened_by_others(safetensors, path) == all_contents(tensors)
    assert all_contents(lc.load_tensors(path, KEY, device=device_name)) == all_contents(tensors)
    path.write_bytes(flipped(path.read_bytes(), -1))
    with pytest.raises(lc.AuthenticationError):
        lc.load_metadata(path, KEY)


def test_no_tensors_and_a_long_header(path):
    lc.save_tensors({}, path, KEY)
    assert lc.load_tensors(path, KEY) == lc.load_metadata(path, KEY) == {}
    tensors, metadata = {f"layer.{i}": np.int16(i) for i in range(1000)}, {"card": "x" * 50_000}
    lc.save_tensors(tensors, path, KEY, metadata=metadata)
    assert lc.load_tensors(path, KEY) == tensors
    assert lc.load_metadata(path, KEY) == metadata


def test_each_save_has_a_new_salt_and_shows_no_name(path):
    saved = []
    for _ in range(2):
        lc.save_tensors({"secret name": np.zeros(9)}, path, KEY)
        saved.append(path.read_bytes())
    assert saved[0][:24] != saved[1][:24]
    assert b"secret name" not in saved[0]


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
def test_every_dtype_in_each_framework(path, safetensors, framework):
    module = pytest.importorskip(framework)
    dtypes = [dtype for dtype in NAMES if framework != "jax" or not dtype.endswith("t64")]
    tensors = {dtype: noise((5, 3), dtype) for dtype in dtypes} | {"0-d": np.int8(3), "empty": np.ones((2, 0), "f4")}
    lc.save_tensors(tensors, path, KEY)
    assert opened_by_others(safetensors, path) == all_contents(tensors)
    loaded = lc.load_tensors(path, KEY, framework=framework, to="cpu")
    kind = getattr(module, {"numpy": "ndarray", "torch": "Tensor", "jax": "Array"}[framework])
    assert all(isinstance(each, kind) for each in loaded.values())
    assert all_contents(loaded) == all_contents(tensors)
    lc.save_tensors(loaded, path, KEY)
    assert opened_by_others(safetensors, path) == all_contents(tensors)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64"])
def test_jax_never_narrows(path, dtype):
    jax, tensors = pytest.importorskip("jax"), {"wide": noise((3,), dtype), "fine": np.ones(2, "float32")}
    lc.save_tensors(tensors, path, KEY)
    with pytest.raises(TypeError, match=r"'wide'.*jax_enable_x64"):
        lc.load_tensors(path, KEY, framework="jax")
    assert lc.load_tensors(path, KEY, framework="jax", names=["fine"])["fine"].tolist() == [1, 1]
    with jax.enable_x64():
        assert all_contents(lc.load_tensors(path, KEY, framework="jax")) == all_contents(tensors)


def test_a_model_with_tied_weights(path, torch):
    def model():
        layers = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 9))
        layers[2].weight = layers[0].weight
        return layers

    first, second = model(), model()
    lc.save_tensors(first.state_dict(keep_vars=True), path, KEY)
    second.load_state_dict(lc.load_tensors(path, KEY, framework="torch", to=torch.device("cpu")))
    assert all_contents(second.state_dict()) == all_contents(first.state_dict())


def test_packed_dtypes_can_only_be_skipped(path):
    header = {
        "packed": {"dtype": "F4", "shape": [4], "data_offsets": [0, 2]},
        "plain": {"dtype": "U8", "shape": [1], "data_offsets": [2, 3]},
    }
    path.write_bytes(seal(safetensors_file(header, b"abc"), KEY))
    assert lc.load_tensors(path, KEY, names=["plain"])["plain"].tobytes() == b"c"
    with pytest.raises(TypeError, match="'packed' is F4"):
        lc.load_tensors(path, KEY)


@pytest.mark.parametrize(
    ("names", "needed"),
    [("", {0, 9}), ("a", {0, 1, 2, 3, 9}), ("b", {0, 3, 4, 5, 6, 9}), ("cac", {0, 1, 2, 3, 6, 7, 8, 9})],
)
def test_names_verify_exactly_the_chunks_that_they_need(path, device_name, names, needed):
    lc.save_tensors(LAYERS, path, KEY)
    saved = path.read_bytes()
    for chunk in range(10):
        path.write_bytes(flipped(saved, start_of(chunk) + 5))
        if chunk in needed:
            with pytest.raises(lc.AuthenticationError):
                lc.load_tensors(path, KEY, names=iter(names), device=device_name)
        else:
            loaded = lc.load_tensors(path, KEY, names=iter(names), device=device_name)
            assert list(all_contents(loaded).items()) == list(all_contents({n: LAYERS[n] for n in names}).items())


def test_names_read_little_else(path, monkeypatch):
    lc.save_tensors({"before": noise((1 << 20,)), "small": noise((9,)), "after": noise((1 << 20,))}, path, KEY)
    sizes, preadv = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *arguments: sizes.append(preadv(*arguments)) or sizes[-1])
    assert lc.load_tensors(path, KEY, names=["small"])["small"].tobytes() == noise((9,)).tobytes()
    assert 0 < sum(sizes) <= 4 * SEALED_CHUNK


DAMAGE = {
    "salt": lambda data: flipped(data, 0),
    "commitment": lambda data: flipped(data, 30),
    "header": lambda data: flipped(data, start_of(0) + 20),
    "tensor": lambda data: flipped(data, start_of(5) + 100),
    "tag": lambda data: flipped(data, start_of(5) - 1),
    "swapped": lambda data: b"".join(
        data[start_of(start) : start_of(stop)] if start else data[: start_of(stop)]
        for start, stop in ((0, 4), (5, 6), (4, 5), (6, 10))
    ),
    "missing": lambda data: data[: start_of(4)] + data[start_of(5) :],
    "repeated": lambda data: data[: start_of(5)] + data[start_of(4) :],
    "cut by a byte": lambda data: data[:-1],
    "cut at a chunk": lambda data: data[: start_of(9)],
    "cut after a tag's length": lambda data: data[: start_of(9) + 16],
    "cut to the preamble": lambda data: data[:PREAMBLE],
    "empty": lambda data: b"",
    "extended": lambda data: data + b"\0",
    "doubled": lambda data: data + data,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_releases_nothing(path, device_name, damage, monkeypatch):
    use_small_pieces(monkeypatch)
    lc.save_tensors(LAYERS, path, KEY)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    made, empty = [], libraries.NUMPY.empty
    monkeypatch.setattr(libraries.Library, "empty", lambda self, *form: made.append(empty(*form)) or made[-1])
    with pytest.raises(lc.AuthenticationError):
        lc.load_tensors(path, KEY, device=device_name)
    assert len(made) == (3 if damage in ("tensor", "tag", "swapped") else 0)
    assert not any(array.any() for array, _ in made)


@pytest.mark.parametrize("load", [lc.load_tensors, lc.load_metadata])
@pytest.mark.parametrize(("key", "context"), [(bytes(32), b"v1"), (KEY[:16], b"v1"), (KEY, b""), (KEY, b"v2")])
def test_a_wrong_key_or_context(path, load, key, context):
    lc.save_tensors(LAYERS, path, KEY, context=b"v1")
    with pytest.raises(lc.AuthenticationError, match="key or the context"):
        load(path, key, context=context)


def test_a_file_that_shrinks_while_it_is_read(path):
    def names():
        os.truncate(path, start_of(5))
        yield "b"

    lc.save_tensors(LAYERS, path, KEY)
    with pytest.raises(lc.AuthenticationError, match="while it was being read"):
        lc.load_tensors(path, KEY, names=names())


def test_other_plaintext_is_refused_and_not_shown(path):
    path.write_bytes(seal(safetensors_file(b"the secret"), KEY))
    with pytest.raises(ValueError, match="safetensors") as caught:
        lc.load_tensors(path, KEY)
    assert "secret" not in str(caught.value)
    assert caught.value.__context__ is None


def test_an_interrupted_save_keeps_the_earlier_file(path, monkeypatch):
    use_small_pieces(monkeypatch)
    lc.save_tensors(LAYERS, path, KEY)
    earlier, run = path.read_bytes(), Sealer.run

    def interrupt(self, queue, source, sink, at, last):
        if at:
            raise KeyboardInterrupt
        return run(self, queue, source, sink, at, last)

    monkeypatch.setattr(Sealer, "run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lc.save_tensors(LAYERS, path, KEY)
    assert path.read_bytes() == earlier
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"tensors": np.ones(3)}, TypeError, "map names to tensors"),
        ({"tensors": {"__metadata__": np.ones(3)}}, ValueError, "reserves"),
        ({"tensors": {"optimizer": {"step": np.ones(1)}}}, TypeError, "'optimizer'.*nested"),
        ({"tensors": {"z": np.ones(1, complex)}}, TypeError, "'z'.*complex128"),
        ({"metadata": {"epoch": 3}}, TypeError, "str to str"),
        ({"metadata": dict.fromkeys(map(str, range(100)), "x" * 10**6)}, ValueError, "limit"),
        ({"key": bytes(24)}, ValueError, "16 or 32"),
        ({"context": 3}, TypeError, "context must be bytes"),
        ({"device": "cuda:999"}, lc.DeviceError, "(?i)cuda"),
    ],
)
def test_a_refused_save_writes_nothing(path, arguments, error, message):
    with pytest.raises(error, match=message):
        lc.save_tensors(**{"tensors": LAYERS, "path": path, "key": KEY} | arguments)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"names": "a"}, TypeError, r"\['a'\]"),
        ({"names": ["a", "x", "y"]}, ValueError, "no tensor 'x', nor 1 more"),
        ({"framework": "tf"}, ValueError, "'torch'"),
        ({"to": "cuda"}, ValueError, "NumPy arrays are on the CPU"),
        ({"framework": "torch", "to": "opencl"}, ValueError, "not to 'opencl'"),
        ({"framework": "torch", "to": "cuda:999"}, lc.DeviceError, "(?i)cuda"),
        ({"framework": "torch", "to": 1.5}, TypeError, "not float"),
        ({"names": [], "device": "cuda:999"}, lc.DeviceError, "(?i)cuda"),
        ({"path": os.devnull}, ValueError, "regular file"),
        ({"path": 0}, TypeError, "not int"),
    ],
)
def test_refused_loads(path, arguments, error, message):
    if arguments.get("framework") == "torch":
        pytest.importorskip("torch")
    lc.save_tensors(LAYERS, path, KEY)
    with pytest.raises(error, match=message):
        lc.load_tensors(**{"path": path, "key": KEY} | arguments)


def test_staging_does_not_grow_with_the_tensors(path, monkeypatch):
    monkeypatch.setenv("LANECRYPT_THREADS", "1")
    array = np.broadcast_to(noise((1 << 16,), "int64"), (128, 1 << 16))
    lc.save_tensors({"w": array[:9]}, path, KEY, device="cpu")
    lc.load_tensors(path, KEY, device="cpu")
    tracemalloc.start()
    lc.save_tensors({"w": array}, path, KEY, device="cpu")
    saving = tracemalloc.get_traced_memory()[1]
    loaded = lc.load_tensors(path, KEY, device="cpu")["w"]
    loading = tracemalloc.get_traced_memory()[1] - array.nbytes
    tracemalloc.stop()
    path.unlink()
    assert max(saving, loading) < array.nbytes / 4
    assert np.array_equal(loaded, array)


def gpu_model():
    """More pieces than there are pinned buffers, with small and odd tensors between large ones."""
    tensors = {"large": noise((110_000_001,)), "matrix": noise((3000, 4001), "float32"), "half": noise((777,), "int16")}
    return tensors | {"x": np.float32(1), "y": np.float32(2), "empty": np.ones((0, 2), "f4"), "mask": np.ones(9, bool)}


@pytest.mark.parametrize("framework", ["torch", "cupy", "jax"])
@pytest.mark.parametrize("where", [None, "cpu"])
def test_to_and_from_a_gpu(cuda, path, safetensors, framework, where):
    pytest.importorskip(framework)
    tensors = gpu_model()
    wanted = all_contents(tensors)
    path.write_bytes(seal(safetensors.numpy.save({name: np.asarray(each) for name, each in tensors.items()}), KEY))
    loaded = lc.load_tensors(path, KEY, framework=framework, to=cuda, device=where)
    assert all("cuda" in repr(each.device).lower() for each in loaded.values())
    assert all_contents(loaded) == wanted
    some = lc.load_tensors(path, KEY, names=["half", "matrix"], framework=framework, to="cuda:0", device=where)
    assert all_contents(some) == {name: wanted[name] for name in ("half", "matrix")}
    loaded |= {"transposed": loaded["matrix"].T, "host": tensors["matrix"][:, ::2]}
    lc.save_tensors(loaded, path, KEY, device=where)
    wanted |= all_contents({"transposed": tensors["matrix"].T, "host": loaded["host"]})
    assert opened_by_others(safetensors, path) == wanted
    assert all_contents(lc.load_tensors(path, KEY, device=cuda)) == wanted
    path.unlink()


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_narrow_floats_on_a_gpu(cuda, path, framework):
    pytest.importorskip(framework)
    tensors = {dtype: noise((33, 5), dtype) for dtype in ("bfloat16", "float8_e4m3fn", "float8_e5m2")}
    lc.save_tensors(tensors, path, KEY)
    assert lc.fingerprint(lc.load_tensors(path, KEY, framework=framework, to=cuda)) == lc.fingerprint(tensors)


def test_damage_zeroes_gpu_tensors(cuda, path, torch, monkeypatch):
    lc.save_tensors(gpu_model(), path, KEY)
    path.write_bytes(flipped(path.read_bytes(), 100_000_000))
    made, empty = [], libraries.Torch.empty
    monkeypatch.setattr(libraries.Torch, "empty", lambda *arguments: made.append(empty(*arguments)) or made[-1])
    with pytest.raises(lc.AuthenticationError):
        lc.load_tensors(path, KEY, framework="torch", to=cuda)
    path.unlink()
    assert made
    assert not any(tensor.any() for tensor, _ in made)


def test_saving_follows_the_current_stream(cuda, path, torch):
    lc.save_tensors({"w": torch.zeros(1 << 20, device=cuda)}, path, KEY)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(1 << 20, device=cuda)
        torch.cuda._sleep(200_000_000)
        lc.save_tensors({"w": tensor.add_(1)}, path, KEY)
        assert lc.load_tensors(path, KEY, framework="torch", to=cuda)["w"].sum().item() == 1 << 20


@pytest.mark.slow
def test_a_file_over_2_gib(path, device_name):
    row = noise((1_000_003,))
    lc.save_tensors({"w": np.broadcast_to(row, (2200, row.size)), "b": row[:9]}, path, KEY, device=device_name)
    loaded = lc.load_tensors(path, KEY, device=device_name)
    path.unlink()
    assert loaded["w"].shape == (2200, row.size)
    assert all(np.array_equal(each, row) for each in loaded["w"])
    assert np.array_equal(loaded["b"], row[:9])
