import json
import pickle
import tracemalloc

import numpy as np
import pytest

import lanecrypt as lc
from lanecrypt._interop.arrays.tensors import describe
from lanecrypt._runtime import device as devices
from lanecrypt._runtime import find
from tensor_samples import NAMES, assert_fingerprints, awkward, contents, noise, tensor_digest, use_small_pieces


@pytest.fixture
def launches(monkeypatch):
    """Gains the device's id for each kernel launched."""
    seen = []

    def observe(queue):
        launch = queue.launch
        queue.launch = lambda *arguments: (seen.append(queue.device.id), launch(*arguments))

    monkeypatch.setattr(devices, "OBSERVERS", [observe])
    return seen


def torch_layouts(torch, device):
    matrix = torch.from_numpy(noise((301, 257), "float32")).to(device)
    return {
        "plain": matrix,
        "transposed": matrix.T,
        "column": matrix[:, 5],
        "expanded": matrix[0].expand(40, 257),
        "byte offset 2818": matrix.view(torch.uint8).flatten()[2818:9000].view(torch.bfloat16),
        "odd offset": matrix.view(torch.uint8).flatten()[1:],
        "0-d": matrix[3, 4],
        "empty": torch.empty(4, 0, device=device),
        "parameter": torch.nn.Parameter(torch.ones(3, 2, device=device)),
        "result": torch.ones(5, device=device, requires_grad=True) * 3,
        "conjugate": torch.tensor([1 + 2j, 3 - 4j], device=device).conj(),
    }


@pytest.mark.parametrize("small_pieces", [False, True])
def test_every_layout_follows_the_format(device_name, small_pieces, monkeypatch):
    if small_pieces:
        use_small_pieces(monkeypatch)
    assert_fingerprints(lc.fingerprint(awkward(), device=device_name), awkward())


@pytest.mark.parametrize("name", awkward())
def test_one_tensor_follows_the_format(name):
    array = awkward()[name]
    found = lc.fingerprint(array)
    assert found.hexdigest() == found.digest().hex() == str(found) == tensor_digest(*contents(array))
    assert found.tensors == {"": found.hexdigest()}
    assert found != lc.fingerprint({"": array})


def test_many_tensors_of_mixed_sizes(device_name):
    sizes = [0, 1, 1023, 1024, 1025, 262143, 262144, 262145, 700_000, *range(2, 9000, 97)]
    tensors = {str(size): noise((size,)) for size in sizes}
    assert_fingerprints(lc.fingerprint(tensors, device=device_name), tensors)


def test_tensors_in_a_devices_own_memory(device_name):
    device, arrays = find(device_name), {str(size): noise((size,)) for size in (5, 4096, 300_000)}
    tensors = {name: describe(array) for name, array in arrays.items()}
    with device.queue() as queue:
        for tensor in tensors.values():
            tensor.memory = queue.local(tensor.memory)
        assert_fingerprints(lc.fingerprint(tensors), arrays)


def test_no_tensors():
    assert_fingerprints(lc.fingerprint({}), {})


def test_names_sort_by_their_utf8():
    tensors = {name: noise((2,), seed=i) for i, name in enumerate(["\U00010000", "\uffff", "a.10", "a.9", "B", "a"])}
    assert_fingerprints(lc.fingerprint(tensors), tensors)
    assert lc.fingerprint(dict(reversed(tensors.items()))) == lc.fingerprint(tensors)


@pytest.mark.parametrize("dtype", NAMES)
def test_every_dtype_in_every_library(dtype, torch):
    jax, array = pytest.importorskip("jax"), noise((4, 6), dtype)
    wanted = tensor_digest(NAMES[dtype], (4, 6), array.tobytes())
    assert lc.fingerprint(array).hexdigest() == wanted
    assert lc.fingerprint(torch.from_numpy(array.view("uint8")).view(getattr(torch, dtype))).hexdigest() == wanted
    with jax.enable_x64():
        assert lc.fingerprint(jax.device_put(array)).hexdigest() == wanted


def test_the_same_bytes_in_other_forms_differ():
    data = noise((24,), "float32")
    forms = [data, data.reshape(6, 4), data.reshape(4, 6), data.reshape(1, 24), data.view("int32"), data.view("uint8")]
    forms += [data[:1], data[:1].reshape(()), np.empty((0, 2)), np.empty((2, 0)), np.empty((2, 0), "int64")]
    assert len({lc.fingerprint(form) for form in forms}) == len(forms)


def test_bfloat16_values_past_float16_differ(torch):
    low, high = (lc.fingerprint(torch.tensor([value], dtype=torch.bfloat16)) for value in (70000, 80000))
    assert low != high


def test_torch_layouts(torch, device_name):
    tensors = torch_layouts(torch, "cpu")
    assert_fingerprints(lc.fingerprint(tensors, device=device_name), tensors)


def test_a_state_dict(torch):
    model = torch.nn.Sequential(torch.nn.Linear(5, 3), torch.nn.BatchNorm1d(3))
    assert_fingerprints(lc.fingerprint(model.state_dict()), model.state_dict())
    assert_fingerprints(lc.fingerprint(model), model.state_dict())


def test_thousands_of_tensors_take_few_launches(device_name, launches):
    tensors = {str(i): row for i, row in enumerate(noise((2000, 100)))}
    lc.fingerprint(tensors, device=device_name)
    launches.clear()
    assert_fingerprints(lc.fingerprint(tensors, device=device_name), tensors)
    assert len(launches) < 10
    assert any(each.startswith(device_name) for each in launches)


def test_a_large_strided_tensor_is_not_copied_whole(monkeypatch):
    monkeypatch.setenv("LANECRYPT_THREADS", "1")
    array = np.broadcast_to(noise((1 << 16,), "int64"), (128, 1 << 16))
    lc.fingerprint(array[:9], device="cpu")
    tracemalloc.start()
    found = lc.fingerprint(array, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 4
    assert found.hexdigest() == tensor_digest(*contents(array))


def test_diff_names_what_changed():
    before = {name: noise((6, 4), "float32") for name in ("same", "bit", "shape", "dtype", "gone")}
    after = {**before, "bit": before["bit"].copy(), "new": before["gone"]}
    after["bit"].view("uint8")[5, 15] ^= 1
    after["shape"], after["dtype"] = before["shape"].reshape(4, 6), before["dtype"].view("int32")
    del after["gone"]
    old, new = lc.fingerprint(before), lc.fingerprint(after)
    assert old.diff(new) == new.diff(old) == ["bit", "dtype", "gone", "new", "shape"]
    assert old.diff(lc.fingerprint(before)) == []
    assert old != new
    assert old != old.hexdigest()
    with pytest.raises(TypeError, match="another Fingerprint"):
        old.diff(after)


@pytest.mark.parametrize("tensors", [awkward(), {}, np.ones(3), {"": np.ones(3)}], ids=["all", "none", "lone", "one"])
def test_round_trips(tensors):
    found = lc.fingerprint(tensors)
    read = lc.Fingerprint.from_json
    for twin in read(found.to_json()), read(found.to_json().encode()), pickle.loads(pickle.dumps(found)):
        assert (twin, twin.tensors, hash(twin)) == (found, found.tensors, hash(found))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"version": True}, "no version"),
        ({"digest": "0" * 64}, "was changed"),
        ({"digest": None}, "hex digits"),
        ({"tensors": {}}, "was changed"),
        ({"tensors": {"a": "0" * 64}}, "was changed"),
        ({"tensors": {"a": "0" * 63}}, "hex digits"),
        ({"tensors": {"\ud800": "0" * 64}}, "not an object of names"),
        ({"tensors": []}, "not an object of names"),
    ],
)
def test_changed_json_is_refused(change, message):
    fields = json.loads(lc.fingerprint({"a": np.ones(2)}).to_json())
    with pytest.raises(ValueError, match=message):
        lc.Fingerprint.from_json(json.dumps(fields | change))


@pytest.mark.parametrize("text", ["", "[]", "{", b"\xff", "[" * 100_000], ids=range(5))
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not a JSON object"):
        lc.Fingerprint.from_json(text)


@pytest.mark.parametrize(
    "value",
    [{"inner": np.ones(1)}, 3, None, "text", [1.0], np.ones(1, "complex128"), np.ones(1, ">c16"), np.array([b"a"]),
     np.array([None]), np.zeros(1, "datetime64[s]"), np.zeros(1, "i4,i4"), np.ma.array([1])],
    ids=range(12),
)  # fmt: skip
def test_what_is_not_a_tensor_is_refused_by_name(value):
    with pytest.raises(TypeError, match=r"'layer\.7'"):
        lc.fingerprint({"fine": np.ones(1), "layer.7": value})


def test_torch_tensors_without_plain_bytes_are_refused_by_name(torch):
    for value in torch.empty(3, device="meta"), torch.eye(2).to_sparse():
        with pytest.raises(TypeError, match="'w'"):
            lc.fingerprint({"w": value})


def test_bad_names_and_devices_are_refused():
    with pytest.raises(TypeError, match="7 is int"):
        lc.fingerprint({7: np.ones(1)})
    with pytest.raises(ValueError, match="surrogate"):
        lc.fingerprint({"\ud800": np.ones(1)})
    with pytest.raises(lc.DeviceError):
        lc.fingerprint({}, device="cuda:999")


@pytest.mark.parametrize("small_pieces", [False, True])
@pytest.mark.parametrize("where", [None, "cpu", "cuda"])
def test_gpu_and_host_tensors_mixed(cuda, torch, where, small_pieces, monkeypatch):
    if small_pieces:
        use_small_pieces(monkeypatch)
    tensors = awkward() | {f"gpu {name}": each for name, each in torch_layouts(torch, cuda).items()}
    assert_fingerprints(lc.fingerprint(tensors, device=where), tensors)


def test_gpu_libraries_mixed(cuda, torch):
    cupy, jax, array = pytest.importorskip("cupy"), pytest.importorskip("jax"), noise((700, 300), "int32")
    tensors = {"torch": torch.from_numpy(array).cuda(), "cupy": cupy.asarray(array), "jax": jax.device_put(array)}
    tensors["reversed"] = tensors["cupy"][::-1, ::-3]
    assert_fingerprints(lc.fingerprint(tensors), tensors)


def test_gpu_tensors_take_few_launches(cuda, torch, launches):
    tensors = {str(i): torch.full((1024,), i, device=cuda) for i in range(3000)}
    tensors["large"] = torch.arange(20_000_000, device=cuda)
    lc.fingerprint(tensors)
    launches.clear()
    assert_fingerprints(lc.fingerprint(tensors), tensors)
    assert 0 < launches.count("cuda:0") < 10


def test_gpu_work_follows_the_current_stream(cuda, torch):
    lc.fingerprint(torch.ones(1 << 20, device=cuda))
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(1 << 20, device=cuda)
        torch.cuda._sleep(200_000_000)
        found = lc.fingerprint(tensor.add_(1))
    assert found == lc.fingerprint(np.ones(1 << 20, "float32"))


@pytest.mark.slow
def test_a_tensor_over_4_gib(device_name):
    array = np.zeros((1 << 32) + 5, "uint8")  # Pages that are only read take no memory.
    array[-3] = 1
    wanted = tensor_digest("U8", array.shape, array)
    assert lc.fingerprint({"w": array, "b": array[:9]}, device=device_name).tensors["w"] == wanted
