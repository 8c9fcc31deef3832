"""Published answers for BLAKE3."""

from __future__ import annotations

from ..answers import Answer

_hex = bytes.fromhex

KNOWN_KEY = b"whats the Elvish word for friend"
KNOWN_ANSWERS = {
    0: (
        "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262",
        "92b2b75604ed3c761f9d6f62392c8a9227ad0ea3f09573e783f1498a4ed60d26",
    ),
    5121: (
        "628bd2cb2004694adaab7bbd778a25df25c47b9d4155a55f8fbd79f2fe154cff",
        "6ccf1c34753e7a044db80798ecd0782a8f76f33563accaddbfbb2e0ea4b2d024",
    ),
    31744: (
        "62b6960e1a44bcc1eb1a611a8d6235b6b4b78f32e7abc4fb4c6cdcce94895c47",
        "efa53b389ab67c593dba624d898d0f7353ab99e4ac9d42302ee64cbf9939a419",
    ),
    278529: (
        "8241d9fa31c1249c6adad6305dec71eee9b5efb6268a4a5ae692a3c3ffd3c57e",
        "3df1219d33f61182b23536a46f7e11d7ecc95d30bcaf0c5b593e14cbc0c7059a",
    ),
}
"""By size, the plain and the keyed digest of a message whose byte i is i mod 251.

They are the BLAKE3 team's vectors, but for the last, which is from their package since theirs all fit in a tile.
"""


def message_of(size: int) -> bytes:
    return (bytes(range(251)) * (size // 251 + 1))[:size]


ANSWERS = [
    Answer("blake3", message_of(5121), _hex(digest), key)
    for digest, key in zip(KNOWN_ANSWERS[5121], (None, KNOWN_KEY), strict=True)
]
