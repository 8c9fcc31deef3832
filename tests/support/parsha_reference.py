"""PARSHA-256 (Pal and Sarkar, FSE 2003), round by round, sharing no code with the package.

A list of entries is an array with a row of big-endian words for each, so that tall trees take seconds.
"""

import math
from functools import lru_cache

import numpy as np

MASK = 0xFFFFFFFF
PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
IV = [math.isqrt(p << 64) & MASK for p in PRIMES[:8]]
K = [int(math.cbrt(p) * 2**32) & MASK for p in PRIMES]


def rotr(x, n):
    return (x >> n | x << 32 - n) & MASK


def compress(words):
    """SHA-256's compression of 8 chaining words and 16 block words, which are ints or uint32 arrays."""
    w = list(words[8:])
    for t in range(16, 64):
        x, y = w[t - 15], w[t - 2]
        s0, s1 = rotr(x, 7) ^ rotr(x, 18) ^ x >> 3, rotr(y, 17) ^ rotr(y, 19) ^ y >> 10
        w.append(w[t - 16] + s0 + w[t - 7] + s1 & MASK)
    a, b, c, d, e, f, g, h = words[:8]
    for t in range(64):
        t1 = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + (e & f ^ ~e & g) + K[t] + w[t]
        t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + (a & b ^ a & c ^ b & c)
        a, b, c, d, e, f, g, h = t1 + t2 & MASK, a, b, c, d + t1 & MASK, e, f, g
    return [old + new & MASK for old, new in zip(words[:8], (a, b, c, d, e, f, g, h), strict=True)]


def h(*parts):
    """Compress each row of the parts, set side by side."""
    inputs = np.hstack(parts, dtype=np.uint32)
    if len(inputs) < 16:
        return np.array([compress(row) for row in inputs.tolist()], np.uint32).reshape(-1, 8)
    return np.vstack([np.transpose(compress(inputs[at : at + 16384].T.copy())) for at in range(0, len(inputs), 16384)])


@lru_cache(1024)
def digest(message, height, iv_bits):
    size, leaf_size, position = len(message), 96 - iv_bits // 8, 0
    step = leaf_size + 32

    def take(count, width):
        nonlocal position
        start, position = position, position + count * width
        return np.frombuffer(message[start:position].ljust(count * width, b"\0"), ">u4").reshape(count, width // 4)

    def leaves(count):
        return h(take(count, leaf_size), np.tile(np.array(IV[: iv_bits // 32], np.uint32), (count, 1)))

    def merge(z):
        pairs = len(z) // 2
        return np.vstack([h(z[: 2 * pairs].reshape(pairs, 16), take(pairs, 32)), z[2 * pairs :]])

    if size <= leaf_size:
        z = leaves(1)
    else:
        m = max(size, 2 * step - 32)
        t = min(height, ((m + 32) // step).bit_length() - 1)
        p, half = -(-(m + 32) // step), 2 ** (t - 1)
        q = max(p - 2**t - 1, 0) // half
        z = leaves(2**t)
        for count in [half] * q + [p - 2**t - q * half]:
            z = np.vstack([merge(z), leaves(count)])
        while len(z) > 1:
            z = merge(z)
        assert position == p * step - 32
    return h(z, np.frombuffer((8 * size).to_bytes(64), ">u4")[None]).astype(">u4").tobytes()
