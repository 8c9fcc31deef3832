"""Arguments and surroundings that are legal but rare."""

import array
import copy
import ctypes
import hashlib
import mmap
import os
import pickle
import tracemalloc

import numpy as np
import pytest

import lanecrypt as lc
import references
from array_libraries import in_libraries
from lanecrypt import hazmat
from lanecrypt._messages import hashing
from lanecrypt._rows import driver
from lanecrypt._runtime import device as devices
from lanecrypt._runtime import threads
from pieces import use_pieces_of
from processes import python
from samples import block_size, listed, matrix, messages_of, noise, ragged

KEY = noise(16, "key")


def test_out_may_be_of_another_library_than_the_rows():
    torch = pytest.importorskip("torch")
    data, out = torch.arange(64, dtype=torch.uint8), np.zeros(100, np.uint8)
    rows = lc.Ragged(data, torch.tensor([16, 32, 32, 64]), torch.tensor([True, False, True]))
    result = lc.digest_rows(rows, "md5", out=out)
    assert result.tolist() == references.digests([bytes(range(16, 32)), None, bytes(range(32, 64))], "md5")
    assert np.shares_memory(result.data, out)


@pytest.mark.parametrize("whole", [False, True])
def test_a_ragged_in_place(device_name, whole):
    messages = messages_of([16, 0, 48])
    rows = lc.Ragged(np.frombuffer(b"".join(messages), np.uint8).copy(), [0, 16, 16, 64])
    result = hazmat.encrypt_rows(rows, "aes-128-ecb", KEY, out=rows if whole else rows.data, device=device_name)
    assert result.tolist() == rows.tolist() == references.encrypt_rows(messages, "aes-128-ecb", KEY)


def test_a_ragged_whose_rows_would_move_is_not_taken_in_place():
    rows = lc.Ragged(np.zeros(64, np.uint8), [16, 32, 64])
    with pytest.raises(ValueError, match="overlaps"):
        hazmat.encrypt_rows(rows, "aes-128-ecb", KEY, out=rows)


@pytest.mark.parametrize("wrap", [lambda key: array.array("B", key), lambda key: ctypes.create_string_buffer(key, 16)])
def test_any_buffer_is_a_key_for_rows(wrap):
    (sealed,) = lc.encrypt_rows([b"abc"], wrap(KEY))
    assert references.open_row(sealed, KEY) == b"abc"


def test_a_key_in_the_place_of_a_name_is_not_shown():
    for call in lambda: hazmat.encrypt(b"", KEY.hex(), "aes-128-ecb"), lambda: lc.digest(b"", KEY.hex()[:16]):
        with pytest.raises(ValueError, match="of that name") as caught:
            call()
        assert KEY.hex()[:8] not in str(caught.value)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_of_a_hasher_are_independent(duplicate):
    first = lc.hasher("sha256")
    duplicate(first).update(b"abc")
    assert first.digest() == hashlib.sha256().digest()
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(first)


def test_32_bit_offsets_past_2_gib():
    data = np.zeros(2**31 + 100, np.uint8)  # Untouched pages take no memory.
    data[2**31 + 1 : 2**31 + 9] = list(b"abcdefgh")
    offsets = np.array([2**31 - 300_000, 2**31 + 1, 2**31 + 5, 2**31 + 9], np.uint32)
    expected = references.digests([bytes(300_001), b"abcd", b"efgh"], "md5")
    assert listed(lc.digest_rows(lc.Ragged(data, offsets), "md5")) == expected
    with pytest.raises(ValueError, match="outside"):
        lc.Ragged(data, offsets.view(np.int32))


def test_a_list_of_long_rows_is_not_copied_whole():
    rows = [noise(1 << 20)] * 200
    tracemalloc.start()
    try:
        digests = lc.digest_rows(rows, "md5", device="cpu")
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()
    assert digests == references.digests(rows[:1], "md5") * 200


@pytest.mark.parametrize("name", ["sha256", "blake3"])
def test_a_large_strided_array_is_hashed_in_pieces(device_name, name, monkeypatch):
    monkeypatch.setattr(hashing, "_AT_ONCE", 0)
    use_pieces_of(monkeypatch, 1)
    values = np.frombuffer(noise(4 * 300 * 70), ">u4").reshape(300, 70).T
    hasher = lc.hasher(name, device=device_name)
    hasher.update(values)
    assert lc.digest(values, name, device=device_name) == hasher.digest() == references.digest(values.tobytes(), name)


@pytest.mark.parametrize("name", ["sha256", "blake3"])
def test_a_few_long_rows_among_many_are_set_aside(device_name, name, monkeypatch):
    monkeypatch.setattr(driver, "_LONG_AMONG_MANY", 1000)
    messages = [*messages_of([*range(40), 300_000, *range(40), 5000]), None]
    expected = [digest and digest.hex() for digest in references.digests(messages, name)]
    assert lc.digest_rows(messages, name, hex=True, device=device_name) == expected


def test_long_resident_rows_are_set_aside(cuda):
    torch = pytest.importorskip("torch")
    messages = messages_of([*range(80), 3 << 20, 7])
    rows = ragged(messages, lambda values: torch.tensor(np.array(values), device="cuda"))
    assert listed(lc.digest_rows(rows, "sha256").cpu().numpy()) == references.digests(messages, "sha256")


def test_a_gpu_without_memory_pools(cuda):
    device = lc._runtime.find(cuda).restricted()
    device.pool, data = None, noise(300_000)
    assert references.unseal(lc.encrypt(data, KEY, device=device), KEY) == data


def test_tensor_files_without_preadv(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "preadv")
    values = np.arange(1 << 20)
    lc.save_tensors({"values": values}, tmp_path / "file", KEY)
    assert np.array_equal(lc.load_tensors(tmp_path / "file", KEY)["values"], values)


def test_a_user_with_no_home_directory():
    program = """
        import pwd, lanecrypt
        pwd.getpwuid = {}.__getitem__
        print(lanecrypt.digest_rows([b"a"], "md5", hex=True)[0])
    """
    assert python(program, HOME=None, XDG_CACHE_HOME=None, LANECRYPT_CACHE=None) == hashlib.md5(b"a").hexdigest()


def test_a_bad_default_device_names_its_variable(monkeypatch):
    monkeypatch.setenv("LANECRYPT_DEVICE", "auto")
    with pytest.raises(lc.DeviceError, match="LANECRYPT_DEVICE is 'auto'"):
        lc.digest(b"", "md5")


def test_a_stream_after_the_main_thread_has_returned(tmp_path):
    data = noise(9 << 20)
    (tmp_path / "in").write_bytes(data)
    program = """
        import atexit, sys, lanecrypt
        @atexit.register
        def late():
            with open(sys.argv[1], "rb") as source, open(sys.argv[2], "wb") as sink:
                lanecrypt.encrypt_stream(source, sink, bytes(16))
    """
    python(program, str(tmp_path / "in"), str(tmp_path / "out"))
    assert references.unseal((tmp_path / "out").read_bytes(), bytes(16)) == data


def test_a_view_of_released_storage_is_refused():
    torch = pytest.importorskip("torch")
    view = torch.ones(1 << 20)[1 << 10 :]
    view.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="released"):
        lc.digest(view, "blake3")


def test_autograd_notices_out():
    torch = pytest.importorskip("torch")
    saved = torch.ones(4)
    total = (torch.ones(4, requires_grad=True) * saved).sum()
    hazmat.encrypt(saved, "aes-128-ctr", KEY, iv=bytes(16), out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()


@pytest.mark.parametrize(
    "call",
    [
        lambda data: lc.decrypt(data, KEY),
        lambda data: hazmat.decrypt(data, "aes-128-gcm", KEY, iv=bytes(12)),
        lambda data: lc.decrypt_rows(lc.Ragged(data, [0, 100]), KEY),
    ],
)
def test_an_mmap_can_close_while_an_error_passes(call):
    with pytest.raises(lc.AuthenticationError), mmap.mmap(-1, 100) as data:
        call(data)


def test_long_rows_do_not_pile_up_scratch_memory(device_name, monkeypatch):
    held = []

    def watch(queue):
        launch = queue.launch
        queue.launch = lambda *arguments: (held.append(queue.mark()), launch(*arguments))

    rows, ivs = np.zeros((12, 300_000), np.uint8), [noise(16, i) for i in range(12)]
    for observers in [], [watch]:  # A new kernel's self-check takes scratch memory of its own.
        monkeypatch.setattr(devices, "OBSERVERS", observers)
        hazmat.encrypt_rows(rows, "aes-128-ctr", KEY, iv=ivs, device=device_name)
    assert len(held) >= 12 and max(held) < 6


def test_a_call_lets_go_of_its_buffers_though_helpers_come_late(monkeypatch):
    waiting = []
    monkeypatch.setattr(threads._Pool, "offer", lambda self, job, helpers: waiting.append(job))
    monkeypatch.setattr(threads, "thread_count", lambda: 4)
    data = bytearray(4 << 20)
    hazmat.encrypt(data, "aes-128-ecb", KEY, out=data, device="cpu")
    data.append(0)
    assert waiting


def test_a_ragged_with_no_rows_that_may_be_null_gives_a_ragged():
    assert lc.digest_rows(lc.Ragged(b"", [0], []), "md5").tolist() == []


def test_the_arrays_of_a_ragged_cannot_be_swapped():
    with pytest.raises(AttributeError):
        lc.Ragged(b"ab", [0, 1]).offsets = np.array([0, 1, 2])


def test_a_collection_that_is_not_a_list_is_no_rows():
    for rows in (row for row in [b"a"]), iter([b"a"]), {b"a"}, {b"a": 1}.keys(), {1: b"a"}.values(), range(3):
        with pytest.raises(TypeError, match="pass a list"):
            lc.digest_rows(rows, "md5")


def test_a_tensor_file_by_a_bytes_path(tmp_path):
    for value in range(2):
        lc.save_tensors({"x": np.array(value)}, bytes(tmp_path / "file"), KEY)
    assert lc.load_tensors(bytes(tmp_path / "file"), KEY)["x"] == 1


def test_a_gpu_says_whether_it_can_take_work(cuda, monkeypatch):
    device = lc._runtime.find(cuda)
    assert device.can_take_work()
    monkeypatch.setattr("lanecrypt._runtime.backends.cuda._KEPT_SCRATCH", 1 << 50)
    assert not device.can_take_work()


@in_libraries(["torch", "cuda-torch"])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[40:], lambda x: x.view(8, 8).T, lambda x: x[3::2]])
def test_storage_must_reach_a_tensors_last_byte(library, view):
    values = np.arange(64, dtype=np.int32)
    tensor = view(library.put(values).clone())
    assert lc.digest(tensor, "blake3") == references.digest(tensor.clone().cpu().numpy().tobytes(), "blake3")
    tensor.untyped_storage().resize_(values.nbytes - 1)
    for call in lambda: lc.fingerprint(tensor), lambda: hazmat.encrypt(bytes(16), "aes-128-ecb", KEY, out=tensor):
        with pytest.raises(TypeError, match="needs 256 bytes of storage, but its storage was shrunk to 255"):
            call()


@pytest.mark.parametrize("name", ["blake3", "hmac-sha256"])
@pytest.mark.parametrize("shape", [(1000, 64), (3, 300_000)])
def test_the_key_of_a_hash_may_lie_inside_out(name, shape):
    rows, out = matrix(*shape), matrix(shape[0], 32, 1)
    expected = references.digests(listed(rows), name, out[0].tobytes())
    assert listed(lc.digest_rows(rows, name, key=out[0], out=out)) == expected


@pytest.mark.parametrize("name", ["aes-128-ctr", "aes-128-cbc", "aes-128-gcm", "des-ede-cbc"])
def test_so_may_the_key_and_iv_of_a_message(name):
    data, out = noise(3 << 20), matrix(1, 4 << 20)[0]
    key, iv = out[:16], out[16 : 16 + block_size(name)]
    expected = references.encrypt(data, name, key.tobytes(), iv.tobytes())
    assert hazmat.encrypt(data, name, key, iv=iv, out=out).tobytes() == expected
    raw_key = key.tobytes()
    assert references.unseal(lc.encrypt(data, key, out=out).tobytes(), raw_key) == data


def test_out_may_not_hold_the_offsets_of_the_ivs():
    out = np.arange(0, 16 * 9, 16)
    with pytest.raises(ValueError, match="overlaps"):
        hazmat.encrypt_rows(matrix(4, 16), "aes-128-cbc", KEY, iv=lc.Ragged(noise(64), out[:5]), out=out)


@in_libraries(["numpy", "cuda-torch"])
@pytest.mark.parametrize(("cut", "part"), [(110, 0), (10, 16474)])
def test_a_failed_decrypt_zeroes_only_its_part_of_out(library, cut, part):
    """No ciphertext has the first length, so it has no part."""
    out = library.put(np.full(50_000, 7, np.uint8))
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt(references.seal(noise(16484), KEY)[:-cut], KEY, out=out)
    assert library.get(out).tobytes() == bytes(part).ljust(50_000, b"\7")


class OldDLPack:
    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@in_libraries(["numpy", "jax", "cuda-jax"])
def test_an_unversioned_capsule_is_read_but_not_written(library):
    values = matrix(1, 64)[0]
    array = library.put(values)
    assert lc.digest(OldDLPack(array), "blake3") == references.digest(values.tobytes(), "blake3")
    with pytest.raises(ValueError, match="does not say whether it may be written"):
        hazmat.encrypt(bytes(64), "aes-128-ecb", KEY, out=OldDLPack(array))
    assert np.array_equal(library.get(array), values)


@in_libraries(["cuda-cupy"])
def test_unless_the_cuda_array_interface_allows_it(library):
    out = OldDLPack(library.put(matrix(1, 64)[0]))
    out.__cuda_array_interface__ = out.array.__cuda_array_interface__
    hazmat.encrypt(bytes(64), "aes-128-ecb", KEY, out=out)
    assert library.get(out.array).tobytes() == references.encrypt(bytes(64), "aes-128-ecb", KEY)


@pytest.mark.parametrize("size", [2**31 + 16, 2**32 + 16])
def test_a_ragged_lists_rows_at_either_end_of_gigabytes(size):
    """The pages between are never touched, so they take no memory."""
    data = np.zeros(size, np.uint8)
    data[:5], data[-4:] = list(b"first"), list(b"last")
    assert lc.Ragged(data, [0, 2, 5]).tolist() == [b"fi", b"rst"]
    assert lc.Ragged(data, [size - 4, size - 1, size]).tolist() == [b"las", b"t"]


def test_a_ragged_of_wider_elements_warns_that_offsets_count_bytes():
    with pytest.warns(UserWarning, match="count bytes, not elements of int32") as warned:
        assert lc.Ragged(np.array([1, 2], "<i4"), [0, 2]).tolist() == [b"\1\0"]
    assert warned[0].filename == __file__


@in_libraries(["jax", "cuda-jax"])
@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0), (0, 2, 1), (0, 1, 2)])
def test_a_jax_array_in_any_layout(library, order, tmp_path):
    layout, values = pytest.importorskip("jax.experimental.layout"), matrix(5, 7 * 48).view(np.int32).reshape(5, 7, 12)
    place = layout.Format(layout.Layout(order), library.jax.sharding.SingleDeviceSharding(library.device))
    array = library.jax.device_put(library.put(values), place)
    assert array.format.layout.major_to_minor == order
    assert lc.digest(array, "blake3") == references.digest(values.tobytes(), "blake3")
    assert listed(library.get(lc.digest_rows(array, "md5"))) == references.digests(listed(values), "md5")
    assert lc.fingerprint(array) == lc.fingerprint(values)
    lc.save_tensors({"array": array}, tmp_path / "file", KEY)
    assert np.array_equal(lc.load_tensors(tmp_path / "file", KEY)["array"], values)


def test_a_fingerprint_notices_replicas_that_differ():
    pytest.importorskip("jax")
    program = """
    import jax, numpy as np
    import lanecrypt as lc

    values = np.arange(24, dtype=np.float32).reshape(4, 6)
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))
    for axes in (), ("a",), (None, "b"):
        whole = jax.device_put(values, jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes)))
        assert lc.fingerprint(whole) == lc.fingerprint(values)
        *good, last = [shard.data for shard in whole.addressable_shards]
        damaged = jax.make_array_from_single_device_arrays(whole.shape, whole.sharding, [*good, last.at[0, 0].add(1)])
        try:
            lc.fingerprint({"w": damaged})
        except ValueError as error:
            print(error)
    """
    errors = python(program, JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_force_host_platform_device_count=4").splitlines()
    assert len(errors) == 3 and all("replicas of tensor 'w' differ" in each and each.endswith("3") for each in errors)
