"""A kernel's signature is its launch interface."""

import inspect
import struct
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from lanecrypt._ir.control import items
from lanecrypt._ir.memory import Keys, Pointer, Public
from lanecrypt._ir.words import Value, Word
from lanecrypt._runtime import NOTHING, Kernel, find, of_bytes
from variants import checked_kernels


@dataclass(frozen=True)
class Span:
    data: Public
    start: Word


@dataclass(frozen=True)
class Nested:
    before: Value
    span: Span
    after: Word


def echo(target, scale, /, number: Word, nested: Nested, absent: Pointer, keys: Keys, sink: Pointer):
    span = nested.span
    for _ in items():
        words = number * scale, nested.before, span.data.load(span.start, 8), span.data.size, nested.after
        for i, word in enumerate([*words, absent.size, keys.load(4), sink.size]):
            sink.store(8 * i, word.to(64))


def arguments(queue):
    """In another order than the signature's, and with a field that the kernel does not have."""
    span = SimpleNamespace(start=2, data=queue.local(of_bytes(b"abcdefgh")), unused=None)
    nested, keys = SimpleNamespace(after=2**64 - 1, span=span, before=7), of_bytes(struct.pack("<4I", 10, 11, 12, 13))
    return {"sink": queue.zeros(64), "keys": keys, "absent": NOTHING, "nested": nested, "number": 2**40, "scale": 1}


def echoes(device, scale):
    with device.queue() as queue:
        ECHO.launch(queue, 1, 0, **(given := arguments(queue) | {"scale": scale}))
        return struct.unpack("<8Q", queue.read(given["sink"])) == (scale << 40, 7, ord("c"), 8, 2**64 - 1, 0, 11, 64)


ECHO = Kernel(echo, echoes)


def test_each_argument_reaches_its_parameter_and_each_variant_is_built_once(device_name, monkeypatch):
    device = find(device_name).restricted()
    monkeypatch.setattr(device, "load", load := Mock(wraps=device.load))
    assert [echoes(device, scale) for scale in (1, 3, 1, 3)] == [True] * 4
    assert load.call_count == 2


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"number": ...}, TypeError, r"echo\(\) missing .* 'number'"),
        ({"scale": ...}, TypeError, r"echo\(\) missing .* 'scale'"),
        ({"numbr": 1}, TypeError, r"echo\(\) got an unexpected .* 'numbr'"),
        ({"absent": None}, AttributeError, "address"),
        ({"absent": b"bytes"}, AttributeError, "address"),
        ({"nested": SimpleNamespace(before=1, after=2)}, AttributeError, "span"),
        *(({"number": wrong}, struct.error, None) for wrong in (NOTHING, 1.0, None, -1, 2**64)),
    ],
)
def test_a_wrong_argument_is_refused_before_anything_runs(device_name, change, error, words):
    with find(device_name).queue() as queue:
        given = {name: value for name, value in (arguments(queue) | change).items() if value is not ...}
        with pytest.raises(error, match=words):
            ECHO.launch(queue, 1, 0, **given)
        assert queue.read(given["sink"]) == bytes(64)


def test_the_queue_is_given_each_argument_to_keep_alive():
    with find("cpu").queue() as queue:
        queue.launch, given = Mock(), arguments(queue)
        ECHO.launch(queue, 5, 900, **given)
    _, amount, work, _, owners = queue.launch.call_args.args
    assert (amount, work) == (5, 900)
    assert {*map(id, owners)} >= {id(given[name]) for name in ("sink", "keys", "nested")}


def test_every_kernel_of_the_package_takes_just_its_own_names_and_only_by_name():
    assert checked_kernels()
    for kernel in checked_kernels().values():
        bound = [*inspect.signature(kernel.launch).parameters.values()][3:]
        assert [each.name for each in bound] == [*inspect.signature(kernel.function).parameters][1:]
        assert all(each.kind is each.KEYWORD_ONLY and each.default is each.empty for each in bound)
