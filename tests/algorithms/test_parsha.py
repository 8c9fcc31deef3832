"""PARSHA-256's parameters, shapes and streaming."""

import random
from itertools import pairwise

import pytest

import lanecrypt as lc
import references
from lanecrypt import _runtime
from lanecrypt._algorithms.parsha import engine
from lanecrypt._primitives.parsha import Parsha
from paths import on_back_ends, on_paths
from samples import flipped, listed, matrix, messages_of, noise

PUBLISHED = {
    0: "4d4c2b133e516dc135065779536fd4bf74f98189bc6b2a9210803d3877e3b656",
    128: "e554c47b1538c9db5cbff2192d620fd3ae21d04a5ae6fa50150888ccda6cf783",
    256: "459142c5fcd6eff6839d6740177b54d52e8bc987a7438438a588441a7113e8d3",
}
"""By IV length, from the paper's appendix A: "abcdefgh" 128 times over, at height 3."""

DERIVED = [
    (0, 3, 0, "a700fd35e8dd4e698862fbe9bf049f254edb88598c821f85ec139dac515bce30"),
    (128, 3, 0, "971bf85c4572ae38d94b6bc6f6e9e1baea5afee7f5974e53a10f7021d47b0dcb"),
    (256, 3, 0, "39e770d862c9b94aa503ec8145c79c15fdbc4a37124a8597378faeb09a4ee5ed"),
    (0, 3, 96, "7caf8e11f4fafc21dd8bdcac82c5cb61c62ba025abeb5a694b3f4b41f2ef8a8c"),
    (0, 3, 97, "9bfeae88f4502a37df8bf3cd976345c2b2d9527c287ecf3dcd109473580384be"),
    (0, 3, 224, "ae54b26efdf021cfea4018870c60410ff014bd8fd178a6ce35e6127557ecc692"),
    (0, 3, 2016, "12356fbd7cb5218afca2da35b034cb4242fecfc5baab938bfe67dd37c4b0bc4d"),
    (0, 3, 5000, "837a532fadb7fadf8e042bcb0ff5dcde2bb2c849623adcdba0b4a4c91e324be5"),
    (128, 3, 81, "dfb1e124bd9dd32989b25b3d2ce1c465311fa9f226894b5779101dea59730e16"),
    (128, 3, 5000, "8e36849ea285902e1da64c76859655f344b83c10537bb1eb58cbf45879407f77"),
    (256, 3, 3, "c321cc0cabc154639455ef2ea6777f2f8c057c734bf35e170f097c53141d3092"),
    (256, 3, 65, "20849736122b7a424ac856aa6a73de1d068e660780fe9faa2d1442422ada93e2"),
    (256, 1, 1000, "6bf063a2c2c5916aec6a1911490d4f389fa73c8ed930ebe69e54c7fc1ca87e5a"),
    (256, 3, 736, "81f011b6845f162d2725f8bb26a346c6983d00b15197fa4b8b509e9020f65523"),
    (256, 3, 737, "1edd4bac8641f16487dc8eb5a49cb37783f4ce314487c4b2230792dc7f861ff0"),
    (256, 5, 10000, "1c221636934d39e94ac0000cdd39fc8338448df423d9df5abe30eb2a74b7b365"),
    (256, 16, 100000, "d6822763fcc9a8153a4055fafe093aca4dd52df6f188be8ea5a02bf2855fefbd"),
]
"""IV length, height, size and digest. Byte i of the message is i mod 251."""

VECTORS = [(f"parsha256-t3-iv{bits}", b"abcdefgh" * 128, digest) for bits, digest in PUBLISHED.items()] + [
    (f"parsha256-t{height}-iv{bits}", bytes(i % 251 for i in range(size)), digest)
    for bits, height, size, digest in DERIVED
]
STEPS = {0: 128, 128: 112, 256: 96}
"""By IV length, the message bytes that a leaf and a node take together."""

each_iv = pytest.mark.parametrize("bits", STEPS)


def test_the_reference_gives_the_vectors():
    assert [references.digest(message, name).hex() for name, message, _ in VECTORS] == [v[2] for v in VECTORS]


def test_the_definition_that_checks_the_kernels_gives_the_vectors():
    for bits, height, size, digest in DERIVED:
        assert Parsha(height, bits).digest(bytes(i % 251 for i in range(size))).hex() == digest


@on_paths(["parsha256"])
def test_vectors_through_every_call(device, name):
    for variant, message, expected in VECTORS:
        hasher = lc.hasher(variant, device=device)
        for at in range(0, len(message), 333):
            hasher.update(message[at : at + 333])
        assert hasher.hexdigest() == expected, (variant, len(message))
        assert lc.digest(message, variant, device=device).hex() == expected, (variant, len(message))
        assert lc.digest_rows([message] * 3, variant, hex=True, device=device) == [expected] * 3


@on_back_ends(["parsha256"])
@each_iv
@pytest.mark.parametrize("height", [1, 2, 3])
def test_sizes_around_every_change_of_shape(device, name, bits, height):
    variant, step = f"{name}-t{height}-iv{bits}", STEPS[bits]
    edges = [count * step - 32 + extra for count in range(1, (2 << height) + 3) for extra in (-1, 0, 1)]
    messages = messages_of([0, 1, *edges])
    expected = references.digests(messages, variant)
    assert [lc.digest(each, variant, device=device) for each in messages] == expected
    assert lc.digest_rows(messages, variant, device=device) == expected


@on_back_ends(["parsha256"])
@pytest.mark.parametrize("bits", [0, 128])
def test_every_short_length_with_a_shorter_iv(device, name, bits):
    variant, messages = f"{name}-t16-iv{bits}", messages_of(range(301))
    assert lc.digest_rows(messages, variant, device=device) == references.digests(messages, variant)


@on_back_ends(["parsha256"])
@pytest.mark.parametrize("height", [*range(1, 17), *(pytest.param(h, marks=pytest.mark.slow) for h in range(17, 21))])
def test_a_full_tree_and_steady_rounds_at_each_height(device, name, height):
    bits = [256, 0, 128][height % 3]
    variant, message = f"{name}-t{height}-iv{bits}", noise((STEPS[bits] << height) * 17 // 8 + 5)
    assert lc.digest(message, variant, device=device) == references.digest(message, variant)


@on_back_ends(["parsha256"])
def test_a_height_that_the_message_does_not_reach_changes_nothing(device, name):
    message = noise(5000)
    digests = {lc.digest(message, f"{name}-t{height}-iv256", device=device) for height in range(5, 21)}
    assert digests == {references.digest(message, name)}


@on_paths(["parsha256"])
def test_more_steady_rounds_than_the_tree_is_high(device, name):
    variant, message = f"{name}-t6-iv256", noise(100_001)
    assert lc.digest(message, variant, device=device) == references.digest(message, variant)


@on_back_ends(["parsha256"])
@each_iv
@pytest.mark.parametrize("size", [100, 1000, 1024, 2500])
def test_every_byte_matters(device, name, bits, size):
    message, variant = noise(size), f"{name}-t3-iv{bits}"
    changed = [message, *(flipped(message, position, position % 8) for position in range(size))]
    assert len(set(lc.digest_rows(changed, variant, device=device))) == size + 1


def test_every_byte_of_one_streamed_message_matters():
    message = noise(1700)
    changed = [message, *(flipped(message, position) for position in range(len(message)))]
    assert len({lc.digest(each, "parsha256-t3-iv256") for each in changed}) == len(changed)


@each_iv
def test_trailing_zeros_matter(bits):
    assert len(set(lc.digest_rows([bytes(size) for size in range(400)], f"parsha256-t3-iv{bits}"))) == 400


@on_back_ends(["parsha256"])
@each_iv
def test_hasher_in_steady_rounds(device, name, bits):
    variant, message, source = f"{name}-t3-iv{bits}", noise(7000), random.Random(bits)
    hasher, at = lc.hasher(variant, device=device), 0
    while at < len(message):
        twin, size = hasher.copy(), source.choice([1, 95, 224, 384, 385, 1500])
        hasher.update(message[at : at + size])
        assert twin.digest() == references.digest(message[:at], variant), at
        at += size
    assert hasher.digest() == references.digest(message, variant)


@on_back_ends(["parsha256"])
def test_work_that_outgrows_the_scratch_memory(device, name, monkeypatch):
    monkeypatch.setattr(engine, "_MOST_LEAVES", 20)
    variant, message, rows = f"{name}-t3-iv256", noise(9000), listed(matrix(9, 800)) + messages_of([70] * 30)
    assert lc.digest(message, variant, device=device) == references.digest(message, variant)
    assert lc.digest_rows(rows, variant, device=device) == references.digests(rows, variant)
    assert lc.digest_rows(rows[:9], variant, device=device) == references.digests(rows[:9], variant)


@on_back_ends(["parsha256"])
@pytest.mark.parametrize(("height", "rounds", "at_once"), [(8, 20, 1), (8, 30, 9), (12, 14, 5)])
def test_a_tall_tree_a_few_rounds_at_a_time(device, name, height, rounds, at_once, monkeypatch):
    variant, message = f"{name}-t{height}-iv256", noise((48 << height) * (rounds + 2) + 777)
    assert lc.digest(message, variant, device=device) == references.digest(message, variant)
    monkeypatch.setattr(engine, "_MOST_TREES", at_once)
    assert lc.digest(message, variant, device=device) == references.digest(message, variant)


@on_paths(["parsha256"])
@pytest.mark.parametrize("seed", range(4))
def test_random_heights_sizes_and_pieces(device, name, seed, monkeypatch):
    """Each launch climbs as far as it can, as it does in a long message."""
    monkeypatch.setattr(engine, "_CLIMBS", dict.fromkeys((False, True), (1, 3 + seed * 5 // 3)))
    source = random.Random(seed)
    for height in source.sample(range(1, 11), 4):
        variant, size = f"{name}-t{height}-iv256", source.randrange(48 * (height + 6) << height)
        message, hasher = noise(size), lc.hasher(variant, device=device)
        for start, stop in pairwise([0, *sorted(source.choices(range(size + 1), k=4)), size]):
            hasher.update(message[start:stop])
        expected = references.digest(message, variant)
        assert hasher.digest() == lc.digest(message, variant, device=device) == expected, (height, size)
        assert lc.digest_rows([message] * 3, variant, device=device) == [expected] * 3, (height, size)


@on_paths(["parsha256"], paths=["opencl", "cuda"])
def test_a_gpu_has_no_launch_for_each_round(device, name, monkeypatch):
    variant, counts = f"{name}-t12-iv256", []
    lc.digest(bytes(1 << 20), variant, device=device)
    queue_type = type(_runtime.find(device).new_queue())
    launch = queue_type.launch

    def counted(*arguments):
        counts[-1] += 1
        launch(*arguments)

    monkeypatch.setattr(queue_type, "launch", counted)
    for rounds in 20, 120:
        counts.append(0)
        lc.digest(bytes((48 << 12) * rounds), variant, device=device)
    assert 0 < counts[0] == counts[1]
