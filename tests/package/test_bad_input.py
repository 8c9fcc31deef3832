"""Bad arguments raise an error that names the cause, shows no secret and changes nothing."""

import mmap
import pickle

import numpy as np
import pytest

import lanecrypt as lc
from lanecrypt import hazmat
from paths import CIPHERS, GCM, HMACS, PADDED, aes, on_back_ends
from samples import arguments, block_size, key_size, matrix, noise, row_arguments

KEY, IV = noise(16), noise(16, "iv")
CTR = {"cipher": "aes-128-ctr", "key": KEY, "iv": IV}

HASH_CALLS = {
    "digest": lambda name, **options: lc.digest(b"data", name, **options),
    "digest_rows": lambda name, **options: lc.digest_rows([b"data"], name, **options),
    "hasher": lc.hasher,
}
CIPHER_CALLS = {
    "encrypt": hazmat.encrypt,
    "decrypt": hazmat.decrypt,
    "encrypt_rows": lambda data, *rest, **options: hazmat.encrypt_rows([data], *rest, **options),
    "decrypt_rows": lambda data, *rest, **options: hazmat.decrypt_rows([data], *rest, **options),
}
DATA_CALLS = {
    "digest": lambda data: lc.digest(data, "sha256"),
    "update": lambda data: lc.hasher("blake3").update(data),
    "encrypt": lambda data: lc.encrypt(data, KEY),
    "decrypt": lambda data: lc.decrypt(data, KEY),
    "hazmat": lambda data: hazmat.encrypt(data, **CTR),
}
ROW_CALLS = {
    "digest_rows": lambda rows, **options: lc.digest_rows(rows, "sha256", **options),
    "encrypt_rows": lambda rows, **options: lc.encrypt_rows(rows, KEY, **options),
    "decrypt_rows": lambda rows, **options: lc.decrypt_rows(rows, KEY, **options),
    "hazmat": lambda rows, **options: hazmat.encrypt_rows(rows, "aes-128-ecb", KEY, padding="pkcs7", **options),
}
OUT_CALLS = {
    "digest_rows": (lambda data, out: lc.digest_rows(data, "sha256", out=out), 128),
    "encrypt": (lambda data, out: lc.encrypt(data, KEY, out=out), 200),
    "ctr": (lambda data, out: hazmat.encrypt(data, out=out, **CTR), 128),
    "padded": (lambda data, out: hazmat.encrypt(data, "aes-128-ecb", KEY, padding="pkcs7", out=out), 144),
    "gcm": (lambda data, out: hazmat.encrypt(data, "aes-128-gcm", KEY, iv=IV, out=out), 144),
    "rows": (lambda data, out: hazmat.encrypt_rows(data, "aes-128-ecb", KEY, out=out), 128),
}
"""Each takes a (4, 32) matrix, and comes with the size of its result."""


def each(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls)


each_out_call = pytest.mark.parametrize(("call", "size"), OUT_CALLS.values(), ids=OUT_CALLS)


@each(HASH_CALLS)
def test_unknown_algorithms(call):
    for name in "sha3", "", "hmac-blake3", "sha256 ", "aes-128-ctr", "parsha256-t3":
        with pytest.raises(ValueError, match=r"no algorithm.*sha256"):
            call(name)
    for name in "parsha256-t0-iv256", "parsha256-t21-iv256", "parsha256-t3-iv64":
        with pytest.raises(ValueError, match="heights 1 to 20"):
            call(name)
    for name in None, b"sha256", ["sha256"]:
        with pytest.raises(TypeError, match="algorithm"):
            call(name)


@each(HASH_CALLS)
def test_keys_that_do_not_suit_the_hash(call):
    for name in HMACS:
        with pytest.raises(ValueError, match="needs key"):
            call(name)
    for name in "md5", "sha256", "parsha256":
        for key in KEY, b"":
            with pytest.raises(ValueError, match="takes no key"):
                call(name, key=key)
    for size in 0, 31, 33, 64:
        with pytest.raises(ValueError, match=f"32 bytes.* {size}"):
            call("blake3", key=bytes(size))


@each(CIPHER_CALLS)
def test_unknown_ciphers(call):
    for name in "aes", "aes-128", "aes-512-ctr", "des-ctr", "des-gcm", "sha256":
        with pytest.raises(ValueError, match=r"no cipher.*aes-128-ecb"):
            call(bytes(32), name, KEY, iv=IV)
    with pytest.raises(TypeError, match="cipher"):
        call(bytes(32), KEY, "aes-128-ecb")


@each(CIPHER_CALLS)
def test_the_name_fixes_the_key_size(call):
    for name in CIPHERS:
        for size in {0, 7, 8, 15, 16, 17, 24, 32, 64} - {key_size(name)}:
            with pytest.raises(ValueError, match=f"{key_size(name)} bytes, but.* {size}"):
                call(bytes(32), name, **arguments(name) | {"key": bytes(size)})


@each(CIPHER_CALLS)
def test_ivs_that_are_missing_or_of_the_wrong_size(call):
    for name in (name for name in CIPHERS if not name.endswith("ecb")):
        with pytest.raises(ValueError, match="needs iv"):
            call(bytes(32), name, arguments(name)["key"])
        for size in {0, 1, 7} if name in GCM else {0, 7, 8, 12, 15, 16, 17} - {len(arguments(name)["iv"])}:
            with pytest.raises(ValueError, match=f"IV.* {size}$"):
                call(bytes(32), name, **arguments(name) | {"iv": bytes(size)})


@each(CIPHER_CALLS)
@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("aes-128-ecb", {"iv": IV}),
        ("des-ecb", {"iv": b""}),
        ("aes-128-cbc", {"aad": b"header"}),
        ("aes-128-ctr", {"aad": b""}),
        ("aes-128-ctr", {"padding": "pkcs7"}),
        ("aes-128-gcm", {"padding": "pkcs7"}),
        ("aes-128-cbc", {"padding": "zeros"}),
        ("aes-128-cbc", {"padding": True}),
    ],
)
def test_options_that_the_cipher_does_not_use(call, name, extra):
    with pytest.raises(ValueError, match=next(iter(extra))):
        call(bytes(32), name, **arguments(name) | extra)


@each(CIPHER_CALLS)
def test_partial_blocks(call):
    for name in PADDED:
        for size in 1, block_size(name) - 1, 3 * block_size(name) + 4:
            with pytest.raises(ValueError, match=f"whole blocks.* {size}"):
                call(bytes(size), name, **arguments(name))


@pytest.mark.parametrize("call", ["decrypt", "decrypt_rows"])
@pytest.mark.parametrize(("size", "cause"), [(0, "at least one block"), (17, "whole blocks")])
def test_padded_ciphertexts_of_impossible_sizes(call, size, cause):
    with pytest.raises(ValueError, match=cause):
        CIPHER_CALLS[call](bytes(size), "aes-128-ecb", KEY, padding="pkcs7")


@pytest.mark.parametrize("name", ["aes-128-cbc", "des-ecb"])
def test_a_partial_block_is_found_between_whole_rows(name):
    with pytest.raises(ValueError, match="row 2 is 20"):
        hazmat.encrypt_rows([bytes(16), None, bytes(20), bytes(48)], name, **arguments(name))


@pytest.mark.parametrize(("call", "size"), [(hazmat.encrypt, 2**36 - 31), (hazmat.decrypt, 2**36 - 15)])
def test_a_message_over_gcms_limit(call, size):
    with pytest.raises(ValueError, match=r"2\^36 - 32"):
        call(np.broadcast_to(np.uint8(0), (size,)), "aes-128-gcm", KEY, iv=IV)


@pytest.mark.parametrize("name", aes("ctr", "gcm"))
def test_one_key_and_one_iv_for_several_rows(name):
    options = arguments(name)
    for rows in [b"a", b"b"], matrix(2, 16), lc.Ragged(b"abc", [0, 1, 3]):
        with pytest.raises(ValueError, match="keystream"):
            hazmat.encrypt_rows(rows, name, **options)
    repeated = np.broadcast_to(np.frombuffer(options["iv"], np.uint8), (2, len(options["iv"])))
    with pytest.raises(ValueError, match="keystream"):
        hazmat.encrypt_rows([b"a", b"b"], name, **options | {"iv": repeated})


@pytest.mark.parametrize("role", ["key", "iv", "aad"])
def test_companions_that_do_not_match_the_rows(role):
    options = row_arguments("aes-128-gcm", 3, own_keys=True)
    first, second, third = options[role]
    cases = [([first, second], "2 rows"), ([first, second, third, first], "4 rows"), ([first, None, third], "row 1")]
    for values, cause in cases:
        with pytest.raises(ValueError, match=f"{role}.*{cause}"):
            hazmat.encrypt_rows([b"a", b"b", b"c"], "aes-128-gcm", **options | {role: values})


@pytest.mark.parametrize("role", ["key", "iv"])
@pytest.mark.parametrize("size", [0, 15, 17])
def test_one_key_or_iv_of_the_wrong_size_among_many(role, size):
    options = row_arguments("aes-128-cbc", 100, own_keys=True)
    options[role][57] = bytes(size)
    with pytest.raises(ValueError, match=f"16 bytes, but.* {size}"):
        hazmat.encrypt_rows(matrix(100, 16), "aes-128-cbc", **options)


def test_key_sizes_of_the_safe_calls():
    for size in 0, 15, 24, 33, 64:
        for call in lc.encrypt, lc.decrypt:
            with pytest.raises(ValueError, match=f"16 or 32.* {size}"):
                call(bytes(72), bytes(size))
    for size in 0, 15, 33, 64:
        for call in lc.encrypt_rows, lc.decrypt_rows:
            with pytest.raises(ValueError, match=f"16, 24 or 32.* {size}"):
                call([bytes(28)], bytes(size))


def test_other_options_of_the_safe_calls():
    for bits in 0, 32, 192, "256":
        with pytest.raises(ValueError, match="128 or 256"):
            lc.generate_key(bits)
    with pytest.raises(ValueError, match="errors"):
        lc.decrypt_rows([], KEY, errors="ignore")
    with pytest.raises(TypeError, match="context"):
        lc.encrypt(b"", KEY, context=3)


KEY_CALLS = {
    "hmac": lambda key: lc.digest(b"", "blake3", key=key),
    "encrypt": lambda key: lc.encrypt(b"", key),
    "encrypt_rows": lambda key: lc.encrypt_rows([b""], key),
    "hazmat": lambda key: hazmat.encrypt(b"", "aes-128-ecb", key),
    "hazmat_rows": lambda key: hazmat.encrypt_rows([b""], "aes-128-ecb", key),
    "own_keys": lambda key: hazmat.encrypt_rows([b""], "aes-128-ecb", [key]),
}


@each(KEY_CALLS)
@pytest.mark.parametrize("key", ["hunter2hunter2hu", b"hunter2", 272727272727, np.array([b"hunter2hunter2hu"])])
def test_a_refused_key_is_not_shown(call, key):
    with pytest.raises((ValueError, TypeError), match="key") as caught:
        call(key)
    assert not any(shown in str(caught.value) for shown in ("hunter2", b"hunter2".hex(), "272727"))


def test_a_key_in_the_place_of_a_name_is_not_shown():
    with pytest.raises(TypeError) as caught:
        hazmat.encrypt(b"", b"hunter2hunter2hu", "aes-128-ecb")
    assert "hunter2" not in str(caught.value)


def test_a_key_in_hex_gets_a_hint():
    with pytest.raises(ValueError, match="fromhex"):
        lc.encrypt(b"", lc.generate_key().hex().encode())


@each(DATA_CALLS)
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("text", "encode"),
        (None, "NoneType"),
        (7, "int"),
        ([b"a"], "_rows"),
        (np.array([b"a", 1], object), "object"),
        (np.array(["text"]), "text"),
        (np.ma.masked_array([1, 2], [True, False]), "masked"),
        (np.zeros(2, np.dtype([("a", "u1"), ("b", "u4")], align=True)), "padding"),
        (np.zeros(2, [("a", "u1"), ("b", "u1"), ("c", "u1")])[["a", "c"]], "padding"),
    ],
    ids=["str", "None", "int", "list", "object", "unicode", "masked", "padded", "some-fields"],
)
def test_data_whose_bytes_are_not_its_value(call, data, cause):
    with pytest.raises(TypeError, match=cause):
        call(data)


@pytest.mark.filterwarnings("ignore")
@each(DATA_CALLS)
def test_tensors_whose_bytes_are_not_their_value(call):
    torch = pytest.importorskip("torch")
    quantised = torch.quantize_per_tensor(torch.ones(4), 0.1, 0, torch.quint8)
    for tensor, cause in (torch.eye(3).to_sparse(), "sparse"), (quantised, "quantised"):
        with pytest.raises(TypeError, match=cause):
            call(tensor)
    with pytest.raises(TypeError, match="meta"):
        call(torch.empty(3, device="meta"))


def test_a_jax_tracer():
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match="jit"):
        jax.jit(DATA_CALLS["digest"])(np.zeros(3, np.float32))


@each(ROW_CALLS)
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (b"one message", "list"),
        ("one message", "list"),
        (np.arange(5), "reshape"),
        (np.float32(1), "reshape"),
        ([b"a", 2], "item 1.*int"),
        ([[b"a"]], "item 0.*list"),
        (None, "NoneType"),
    ],
    ids=["bytes", "str", "numbers", "scalar", "number-in-list", "nested", "None"],
)
def test_things_that_are_not_rows(call, rows, cause):
    with pytest.raises(TypeError, match=cause):
        call(rows)


def test_text_that_has_no_bytes():
    with pytest.raises(ValueError, match=r"item 1.*surrogate"):
        lc.digest_rows(["fine", "\ud800"], "sha256")
    with pytest.raises(TypeError, match=r"item 0.*str"):
        lc.decrypt_rows(["text is not a ciphertext, however long"], KEY)


def test_numpy_strings_are_never_a_ciphertext_a_key_or_an_iv():
    strings = np.array([b"0123456789abcdef"])
    for call in (
        lambda: hazmat.decrypt(strings, "aes-128-ecb", KEY),
        lambda: hazmat.decrypt_rows(strings, "aes-128-ecb", KEY),
        lambda: hazmat.encrypt_rows([IV], "aes-128-ecb", strings),
        lambda: hazmat.encrypt_rows([IV], "aes-128-cbc", KEY, iv=strings),
        lambda: hazmat.encrypt(IV, "aes-128-cbc", KEY, iv=strings),
        lambda: hazmat.encrypt(IV, "aes-128-ecb", KEY, out=strings),
        lambda: lc.decrypt(strings, KEY),
        lambda: lc.decrypt_rows(strings, KEY),
    ):
        with pytest.raises(TypeError, match="zero"):
            call()


@pytest.mark.parametrize(
    ("offsets", "cause"),
    [
        ([0, 5, 3, 10], "row 1.*backwards"),
        ([0, 5, 11], "row 1.*outside"),
        ([11, 11], "row 0.*outside"),
        ([-1, 5], "row 0"),
        ([0, 2**63 - 1], "row 0.*outside"),
        (np.array([0, 2**64 - 1], np.uint64), "row 0"),
        (np.array([0, -4, 5], np.int32), "row 0"),
        (np.array([2**32, 2**32 + 4]), "row 0.*outside"),
        ([0] * 5000 + [4, 3], "row 5000.*backwards"),
        (np.zeros(0, np.int64), "one entry more"),
        (np.zeros((2, 2), np.int64), "1-D"),
    ],
    ids=range(11),
)
def test_bad_offsets(offsets, cause):
    with pytest.raises(ValueError, match=cause):
        lc.Ragged(bytes(10), offsets)


def test_other_bad_parts_of_a_ragged():
    for offsets in [0.0, 1.0], np.array([0, 1], np.int16):
        with pytest.raises(TypeError, match="offsets"):
            lc.Ragged(bytes(10), offsets)
    with pytest.raises(ValueError, match="valid"):
        lc.Ragged(bytes(10), [0, 1, 2], [True])
    with pytest.raises(TypeError, match="valid"):
        lc.Ragged(bytes(10), [0, 1, 2], np.ones(2))
    with pytest.raises(TypeError, match="str"):
        lc.Ragged("text", [0, 4])


@each(ROW_CALLS)
def test_offsets_that_go_bad_after_the_ragged_is_made(call, device_name):
    rows = lc.Ragged(bytes(100), np.array([0, 40, 100]))
    rows.offsets[2] = 1 << 40
    with pytest.raises(ValueError, match=r"row 1.*outside"):
        call(rows, device=device_name)


def test_tolist_checks_offsets_too():
    rows = lc.Ragged(bytes(100), np.array([0, 40, 100]))
    rows.offsets[1] = 200
    with pytest.raises(ValueError, match="row 0"):
        rows.tolist()


@each_out_call
def test_a_short_out_is_left_alone(call, size):
    out = bytearray(b"\xee" * (size - 1))
    with pytest.raises(ValueError, match=f"{size - 1} bytes.*{size}"):
        call(matrix(4, 32), out)
    assert set(out) == {0xEE}


@each_out_call
def test_an_out_that_cannot_be_written(call, size):
    frozen = np.zeros(size, np.uint8)
    frozen.flags.writeable = False
    for out in (
        bytes(size),
        frozen,
        memoryview(bytearray(size)).toreadonly(),
        mmap.mmap(-1, size, access=mmap.ACCESS_READ),
    ):
        with pytest.raises(ValueError, match="read-only"):
            call(matrix(4, 32), out)
    with pytest.raises(ValueError, match="contiguous"):
        call(matrix(4, 32), np.zeros(2 * size, np.uint8)[::2])
    with pytest.raises(TypeError, match="out"):
        call(matrix(4, 32), [0] * size)


@each_out_call
def test_an_out_that_overlaps_the_input(call, size):
    room = np.frombuffer(bytearray(noise(1000)), np.uint8)
    for start in 400 - size + 1, 399, 401, 416, 527:
        with pytest.raises(ValueError, match="overlaps"):
            call(room[400:528].reshape(4, 32), room[start:])
    assert room.tobytes() == noise(1000)


@pytest.mark.parametrize("name", ["digest_rows", "encrypt", "gcm"])
def test_only_unauthenticated_ciphers_work_in_place(name):
    room = np.zeros(1000, np.uint8)
    with pytest.raises(ValueError, match="overlaps"):
        OUT_CALLS[name][0](room[:128].reshape(4, 32), room)


def test_decrypting_onto_the_ciphertext_loses_nothing():
    for sealed in lc.encrypt(b"secret", KEY), lc.encrypt(b"secret", KEY)[:-8]:
        data = bytearray(sealed)
        with pytest.raises((ValueError, lc.AuthenticationError)):
            lc.decrypt(data, KEY, out=data)
        assert data == sealed


def test_an_out_that_overlaps_the_ivs_or_the_offsets():
    ivs, offsets = matrix(4, 16), np.arange(5)
    with pytest.raises(ValueError, match="overlaps"):
        hazmat.encrypt_rows(matrix(4, 16, seed=1), "aes-128-cbc", KEY, iv=ivs, out=ivs)
    with pytest.raises(ValueError, match="overlaps"):
        lc.digest_rows(lc.Ragged(b"abcd", offsets[:2]), "sha256", out=offsets)


def test_a_list_takes_no_out():
    with pytest.raises(ValueError, match="out="):
        lc.digest_rows([b"a"], "sha256", out=bytearray(32))


@on_back_ends(["sha256"])
def test_the_next_call_works_after_a_refusal(device, name):
    before = lc.digest_rows(matrix(4, 32), name, device=device)
    with pytest.raises(ValueError, match="out has"):
        lc.digest_rows(matrix(4, 32), name, out=bytearray(5), device=device)
    assert np.array_equal(lc.digest_rows(matrix(4, 32), name, device=device), before)


def test_our_errors_share_a_base_and_survive_pickling():
    assert issubclass(lc.AuthenticationError, lc.Error) and issubclass(lc.DeviceError, lc.Error)
    with pytest.raises(lc.AuthenticationError) as caught:
        lc.decrypt_rows([None, bytes(28)], KEY)
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (type(twin), str(twin), twin.index) == (lc.AuthenticationError, str(caught.value), 1)
