"""SHA3-224, SHA3-256, SHA3-384, SHA3-512 and their HMACs."""

from __future__ import annotations

from ..._primitives import sha3
from ..chains.core import CORES
from ..chains.engine import Chained
from .answers import ANSWERS
from .core import Absorber

CORES[sha3.Sponge] = Absorber
_SPONGES = sha3.SHA3_224, sha3.SHA3_256, sha3.SHA3_384, sha3.SHA3_512
ENGINES = [Chained(sponge, keyed, ANSWERS) for keyed in (False, True) for sponge in _SPONGES]
