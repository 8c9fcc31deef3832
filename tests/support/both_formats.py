"""A key of each format, and other people's code to check it against."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

import real_age
import references
from real_age import ALICE, BOB


class Kind(NamedTuple):
    key: object
    seal: Callable
    unseal: Callable


def _cobblestone(key):
    return Kind(key, lambda data: references.seal(data, key), lambda data: references.unseal(data, key))


def _age(identity):
    return Kind(identity, lambda data: real_age.seal(data, identity.recipient), lambda x: real_age.unseal(x, identity))


KINDS = {"256": _cobblestone(bytes(range(32))), "128": _cobblestone(bytes(16)), "alice": _age(ALICE), "bob": _age(BOB)}
in_both_formats = pytest.mark.parametrize("kind", [KINDS["256"], KINDS["alice"]], ids=["cobblestone", "age"])
