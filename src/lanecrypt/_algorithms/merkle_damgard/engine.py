"""MD5, SHA-1, SHA-2 and their HMACs."""

from __future__ import annotations

from ..._primitives import md5, sha1, sha2
from ..._primitives.merkle_damgard import Hash
from ..chains.core import CORES
from ..chains.engine import Chained
from .answers import ANSWERS
from .core import Compressor

CORES[Hash] = Compressor
_HASHES = md5.MD5, sha1.SHA1, sha2.SHA224, sha2.SHA256, sha2.SHA384, sha2.SHA512
ENGINES = [Chained(each, keyed, ANSWERS) for keyed in (False, True) for each in _HASHES]
