"""A kernel's known-answer check notices a fault in any of its loops and branches, and in any word of a tag."""

import inspect
import linecache
import operator
from dataclasses import replace
from functools import reduce

import pytest

import lanecrypt as lc
import references
import whole_ir as ir
from lanecrypt import hazmat
from lanecrypt._algorithms.aead import kernels as aead
from lanecrypt._algorithms.blake3 import kernels as blake3
from lanecrypt._algorithms.blake3.answers import KNOWN_ANSWERS, KNOWN_KEY
from lanecrypt._algorithms.block_modes import kernels as modes
from lanecrypt._kernels import lanes
from lanecrypt._layouts import row_kernels as rows
from lanecrypt._primitives.blake3 import IV
from lanecrypt._runtime import find
from paths import back_end
from planted_faults import Planted
from samples import noise
from variants import CPU_ONLY, GPU_ONLY, checked_kernels, variants_of

KEY = noise(16)
_STRIDES = {"cpu": 7, "cuda": 7} | dict.fromkeys(
    ("cpu-avx2", "cpu-noaes", "opencl", "cuda-48k", "cuda-bitsliced"), 1000
)
"""Without --slow, each path takes every so many variants of a kernel. With no GPU, only the first path runs."""


def cannot_matter(name, variant, gpu, place):
    """Code that is traced, but that no input can run, or whose result is ignored."""
    function, line, op = place
    if name == "gcm_segments" and not variant[1] and function.startswith(("Rows.", "_row_at")):
        return True  # This variant is given one message, with no offsets and no null.
    if gpu:
        return (function, op) == ("_gpu_read", "otherwise")  # It fills in the words past the end.
    if function.startswith("LaneReader."):  # It is for a read that the data's end cuts short.
        steps_by_blocks = name in ("cipher_blocks", "cipher_rows") and "ctr" not in variant and "encrypt" not in variant
        return steps_by_blocks
    if name == "survey":  # One loop goes over the other threads of the group, and a CPU's has none.
        return "loop(1, threads)" in linecache.getline(inspect.getfile(rows), line)
    if name in ("gcm_chunks", "gcm_segments"):  # The last tile has arms for a whole one, which the loop before takes.
        return op == "when" and function in ("Tile.load", "Tile.store")
    return False


def cases():
    for path, stride in _STRIDES.items():
        gpu = back_end(path) != "cpu"
        sampled = [] if path == "cpu" else [pytest.mark.slow_without_gpu]
        for name in sorted(checked_kernels().keys() - (CPU_ONLY if gpu else GPU_ONLY)):
            for i, variant in enumerate(variants_of(name, gpu)):
                label = "-".join(str(getattr(part, "name", part)) for part in (path, name, *variant))
                marks = [pytest.mark.slow] if i % stride else sampled
                yield pytest.param(path, name, variant, id=label, marks=marks)


@pytest.mark.parametrize(("device", "name", "variant"), list(cases()), indirect=["device"])
def test_a_fault_in_any_loop_or_branch_is_noticed(device, name, variant):
    planted = Planted(checked_kernels()[name], find(device), variant)
    assert (planted.places or name.endswith("_schedule")) and planted.passes()
    gpu = planted.device.target.gpu
    assert [
        each for each in planted.places if planted.passes(each) and not cannot_matter(name, variant, gpu, each)
    ] == []


@pytest.fixture
def newcomer(device_name, tmp_path, monkeypatch):
    """The device with no kernel built or cached."""
    monkeypatch.setenv("LANECRYPT_CACHE", str(tmp_path))
    device = find(device_name).restricted()
    device.delegates = False
    return device


@pytest.mark.parametrize("device_name", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("ignored", range(4))
def test_a_word_of_a_tag_that_is_not_compared(newcomer, ignored, monkeypatch):
    def differs(a, b):
        return ir.reveal(reduce(operator.or_, [x for i, x in enumerate((a ^ b).split()) if i != ignored]) != 0)

    monkeypatch.setattr(aead, "differs", differs)
    with pytest.raises(lc.DeviceError, match="gcm_chunks gave a wrong answer"):
        lc.decrypt(references.seal(b"text", KEY), KEY, device=newcomer)
    with pytest.raises(lc.DeviceError, match="gcm_rows gave a wrong answer"):
        lc.decrypt_rows([bytes(40)], KEY, device=newcomer)


def zeros_like(words):
    return [each ^ each for each in words]


def unflagged(chunks):
    return replace(chunks, flagged=ir.word(2**63, 64))


FAULTS = {
    "the hot loop of BLAKE3 gives zeros": (
        (blake3._Tree, "neighbours", lambda tree, data, counter: zeros_like(tree.key())),
        lambda device: lc.digest(b"", "blake3", device=device),
    ),
    "BLAKE3 ignores its key": (
        (blake3._Tree, "key", lambda tree: tree.lanes.broadcast(ir.constant(IV))),
        lambda device: lc.digest_rows([b""], "blake3", device=device),
    ),
    "rows are not padded": (
        (modes, "_pad", lambda block, count: block),
        lambda device: hazmat.encrypt_rows([bytes(16)], "aes-128-ecb", KEY, device=device),
    ),
    "only the last byte of padding is checked": (
        (modes, "_padding_length", lambda block: ir.reveal(block[-1] >> 24).to(8)),
        lambda device: hazmat.decrypt_rows([bytes(16)], "aes-128-ecb", KEY, padding="pkcs7", device=device),
    ),
    "a row's counter does not carry": (
        (
            modes,
            "_advance",
            lambda counters, count: counters + ir.constant([0, 0, 0, 1 << 24]).repeat(counters.lanes // 4),
        ),
        lambda device: hazmat.encrypt_rows([b"a"], "aes-128-ctr", KEY, iv=KEY, device=device),
    ),
    "chunks share a nonce": (
        (aead.Chunks, "nonce", lambda chunks, chunk, base: base.load(0, 32, 3)),
        lambda device: lc.encrypt(b"a", KEY, device=device),
    ),
    "the last chunk is not flagged": (
        (
            aead.Chunks,
            "nonce",
            lambda chunks, chunk, base, nonce=aead.Chunks.nonce: nonce(unflagged(chunks), chunk, base),
        ),
        lambda device: lc.encrypt(b"a", lc.age.Identity.generate(), device=device),
    ),
    **{
        f"the hex of {name} is zeros": (
            (lanes, "_hex", lambda piece: ir.join(zeros_like([piece, piece]))),
            lambda device, name=name: lc.digest_rows([b""], name, device=device),
        )
        for name in ("sha256", "blake3", "parsha256")
    },
}


@pytest.mark.parametrize("device_name", ["cpu"], indirect=True)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_is_refused_even_by_a_call_that_it_would_get_right(newcomer, fault, monkeypatch):
    change, call = FAULTS[fault]
    monkeypatch.setattr(*change)
    with pytest.raises(lc.DeviceError, match="wrong answer in its self-check"):
        call(newcomer)


def test_the_known_answers_of_blake3_are_its_authors():
    for size, answers in KNOWN_ANSWERS.items():
        message = bytes(i % 251 for i in range(size))
        assert answers == tuple(references.digest(message, "blake3", key).hex() for key in (None, KNOWN_KEY))
