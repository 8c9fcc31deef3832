"""Calls inside CUDA graphs, PyTorch's tracers and compiler, and JAX's. Each is right, or is refused."""

import io

import numpy as np
import pytest

import lanecrypt as lc
import references
from array_libraries import in_libraries
from lanecrypt import hazmat
from samples import arguments, listed, matrix, noise

KEY, CTR, GCM = noise(32), arguments("aes-128-ctr"), arguments("aes-256-gcm")
ROWS = matrix(64, 48)

REPLAYABLE = {
    "sha256": (lambda rows: lc.digest_rows(rows, "sha256"), lambda rows: references.digests(rows, "sha256")),
    "blake3": (lambda rows: lc.digest_rows(rows, "blake3"), lambda rows: references.digests(rows, "blake3")),
    "transposed": (
        lambda rows: lc.digest_rows(rows.T, "md5"),
        lambda rows: references.digests([*map(bytes, zip(*rows, strict=True))], "md5"),
    ),
    "ecb": (
        lambda rows: hazmat.encrypt(rows, "aes-256-ecb", KEY),
        lambda rows: [references.encrypt(b"".join(rows), "aes-256-ecb", KEY)],
    ),
    "ctr": (
        lambda rows: hazmat.encrypt(rows, "aes-128-ctr", **CTR),
        lambda rows: [references.encrypt(b"".join(rows), "aes-128-ctr", **CTR)],
    ),
}
NOT_REPLAYABLE = {
    "encrypt": (lambda rows: lc.encrypt(rows, KEY), "keystream"),
    "encrypt_rows": (lambda rows: lc.encrypt_rows(rows, KEY), "nonces"),
    "encrypt on the cpu": (lambda rows: lc.encrypt(rows, KEY, device="cpu"), "needs the host"),
    "encrypt into out": (lambda rows: lc.encrypt(bytes(100), KEY, out=rows), "keystream"),
    "decrypt": (lambda rows: lc.decrypt(rows, KEY), "needs the host"),
    "decrypt_rows": (lambda rows: lc.decrypt_rows(rows, KEY), "needs the host"),
    "gcm": (lambda rows: hazmat.encrypt(rows, "aes-256-gcm", **GCM), "needs the host"),
    "a resident iv": (lambda rows: hazmat.encrypt(rows, "aes-128-ctr", KEY[:16], iv=rows[0, :16]), "needs the host"),
    "digest": (lambda rows: lc.digest(rows, "blake3"), "needs the host"),
    "a chain": (lambda rows: lc.digest(rows, "sha256"), "needs the host"),
    "hasher": (lambda rows: lc.hasher("blake3").update(rows), "on the host"),
    "strided": (lambda rows: lc.digest_rows(rows.reshape(8, 8, 48)[::2, ::3, ::5], "sha256"), "needs the host"),
    "ragged": (lambda rows: lc.Ragged(rows, [0, 5]), "needs the host"),
    "out on the host": (lambda rows: lc.digest_rows(rows, "md5", out=np.empty(1024, np.uint8)), "needs the host"),
    "fingerprint": (lc.fingerprint, "needs the host"),
    "save_tensors": (lambda rows: lc.save_tensors({"rows": rows}, "file", KEY), "keystream"),
}


def captured(library, call):
    """A function that replays the call, and its result."""
    if hasattr(library, "torch"):
        with library.torch.cuda.graph(graph := library.torch.cuda.CUDAGraph()):
            result = call()
        return graph.replay, result
    with library.cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            result = call()
        finally:
            graph = stream.end_capture()
    return graph.launch, result


@in_libraries(["cuda-torch", "cuda-cupy"])
@pytest.mark.parametrize("name", NOT_REPLAYABLE)
def test_a_call_that_a_replay_would_get_wrong_refuses_capture(library, name, tmp_path, monkeypatch):
    """The capture goes on unharmed."""
    monkeypatch.chdir(tmp_path)
    (call, reason), rows = NOT_REPLAYABLE[name], library.put(ROWS)

    def attempt():
        with pytest.raises(lc.DeviceError, match=f"cannot be captured in a CUDA graph, since .*{reason}"):
            call(rows)
        return lc.digest_rows(rows[-2:], "md5")

    replay, digests = captured(library, attempt)
    replay()
    assert listed(library.get(digests)) == references.digests(listed(ROWS[-2:]), "md5")
    assert not [*tmp_path.iterdir()]


@in_libraries(["cuda-torch", "cuda-cupy"])
@pytest.mark.parametrize("name", REPLAYABLE)
def test_any_other_call_replays_on_new_data_even_if_it_first_compiles(library, name, tmp_path, monkeypatch):
    monkeypatch.setenv("LANECRYPT_CACHE", str(tmp_path))
    monkeypatch.setattr(lc._runtime.find("cuda"), "kernels", {})
    (call, reference), rows = REPLAYABLE[name], library.put(ROWS)
    replay, result = captured(library, lambda: call(rows))
    for seed in 1, 2:
        rows[:] = library.put(values := matrix(*ROWS.shape, seed))
        replay()
        assert library.get(result).tobytes() == b"".join(reference(listed(values)))


def every_call(rows, path):
    """Results that do not depend on chance."""
    hasher, sink = lc.hasher("blake3", key=KEY), io.BytesIO()
    hasher.update(rows)
    lc.save_tensors({"rows": rows}, path, KEY)
    lc.encrypt_stream(io.BytesIO(b"text"), sink, KEY)
    framework = "torch" if type(rows).__module__ == "torch" else "numpy" if type(rows) is np.ndarray else "jax"
    return [
        lc.digest(rows.T if framework != "jax" else np.asarray(rows).T, "sha256"),
        hasher.copy().hexdigest(),
        lc.Fingerprint.from_json(lc.fingerprint({"rows": rows}).to_json()),
        lc.digest_rows(rows, "hmac-sha256", key=KEY),
        lc.decrypt(lc.encrypt(rows, KEY), KEY),
        lc.decrypt_rows(lc.encrypt_rows(rows, KEY), KEY),
        lc.decrypt_rows(lc.encrypt_rows(rows, KEY), KEY, errors="null").tolist(),
        lc.Ragged(rows, [0, 3, 10]).tolist(),
        hazmat.decrypt(hazmat.encrypt(rows, "aes-256-gcm", **GCM), "aes-256-gcm", **GCM),
        hazmat.encrypt_rows(rows, "aes-256-ecb", KEY),
        lc.load_tensors(path, KEY, framework=framework)["rows"],
        lc.load_metadata(path, KEY),
        lc.decrypt(sink.getvalue(), KEY),
    ]


def plain(results):
    return [each.tolist() if hasattr(each, "tolist") else each for each in results]


@in_libraries(["torch", "cuda-torch"])
@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow_without_gpu
def test_calls_work_inside_torch_compile(library, tmp_path):
    compiled = library.torch.compile(lambda rows: every_call(rows + 1, tmp_path / "file"), backend="eager")
    for values in ROWS, matrix(*ROWS.shape, 1), matrix(32, 64):
        assert plain(compiled(library.put(values))) == plain(every_call(values + 1, tmp_path / "file"))


@in_libraries(["jax", "cuda-jax"])
def test_calls_on_concrete_arrays_work_while_jax_traces(library, tmp_path):
    rows, results = library.put(ROWS), []

    @library.jax.jit
    def traced(x):
        results.extend(every_call(rows, tmp_path / "file"))
        with pytest.raises(TypeError, match="concrete"):
            lc.digest(x, "sha256")
        return x + lc.digest_rows(rows, "md5")

    assert listed(np.asarray(traced(np.uint8(0)))) == references.digests(listed(ROWS), "md5")
    assert plain(results) == plain(every_call(ROWS, tmp_path / "file"))


def tracers(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    return torch.jit.trace, lambda function, example: make_fx(function)(example)


@in_libraries(["torch", "cuda-torch"])
@pytest.mark.filterwarnings("ignore")
def test_a_trace_records_no_tensor_of_ours(library, tmp_path):
    lc.save_tensors({"rows": ROWS}, tmp_path / "file", KEY)
    calls = [
        lambda rows: lc.digest_rows(rows, "md5"),
        lambda rows: lc.encrypt(rows, KEY),
        lambda rows: hazmat.encrypt(rows, "aes-128-ctr", out=rows, **CTR),
        lambda rows: lc.load_tensors(tmp_path / "file", KEY, framework="torch")["rows"],
    ]
    for trace in tracers(library.torch):
        for call in calls:
            with pytest.raises(TypeError, match="PyTorch is tracing"):
                trace(call, library.put(ROWS))


@in_libraries(["torch"])
def test_a_digest_within_a_trace_is_right_and_is_said_to_be_a_constant(library):
    for trace in tracers(library.torch):
        found = []
        with pytest.warns(library.torch.jit.TracerWarning, match="does not record this call"):
            trace(lambda rows: found.append(lc.fingerprint(rows.T)) or rows + 1, library.put(ROWS))  # noqa: B023
        assert found[0] == lc.fingerprint(ROWS.T)


@in_libraries(["torch", "cuda-torch"])
@pytest.mark.filterwarnings("ignore")
def test_tensors_with_no_values_are_neither_read_nor_made(library, tmp_path):
    from torch._subclasses.fake_tensor import FakeTensorMode

    torch, rows = library.torch, library.put(ROWS)
    lc.save_tensors({"rows": rows}, tmp_path / "file", KEY)
    with FakeTensorMode():
        for call in (
            lambda: lc.load_tensors(tmp_path / "file", KEY, framework="torch", to=library.device),
            lambda: lc.encrypt(rows, KEY),
            lambda: lc.digest(torch.empty(100, device=library.device)[3:], "blake3"),
        ):
            with pytest.raises(TypeError, match="storage"):
                call()
    for transform in torch.func.vmap, torch.func.functionalize, torch.func.grad:
        with pytest.raises(TypeError, match="storage"):
            transform(lambda x: lc.digest_rows(x, "md5"))(rows[None].float())
    with pytest.raises(TypeError, match="storage"):
        torch.func.functionalize(lambda _: lc.digest_rows(rows, "md5"))(rows)
