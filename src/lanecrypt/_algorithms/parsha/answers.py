"""Published answers for PARSHA-256."""

from __future__ import annotations

from ..answers import Answer

_hex = bytes.fromhex

_DIGESTS = {
    0: "4d4c2b133e516dc135065779536fd4bf74f98189bc6b2a9210803d3877e3b656",
    128: "e554c47b1538c9db5cbff2192d620fd3ae21d04a5ae6fa50150888ccda6cf783",
    256: "459142c5fcd6eff6839d6740177b54d52e8bc987a7438438a588441a7113e8d3",
}
"""By IV length, the paper's digests of "abcdefgh" 128 times over, at height 3."""


# The paper's message is too short for any height above 3 to matter.
ANSWERS = [Answer(f"parsha256-t16-iv{bits}", b"abcdefgh" * 128, _hex(digest)) for bits, digest in _DIGESTS.items()]
