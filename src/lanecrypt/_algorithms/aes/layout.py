"""Where things lie in the Keys of a cipher kernel."""

ROUND_KEYS = 0
"""AES's round keys in the order of use, or the bytes of a DES key."""
IV = 240
"""The IV, or the counter block."""
H = 256
POWER_COUNT = 32
POWERS = 272
"""H^32 down to H^1."""
SIZE = 1024
"""A CPU reads 16 powers at a time from any of them, and ignores those past the end."""
