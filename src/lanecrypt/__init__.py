"""Hash and encrypt bulk data where it already is: GPU tensors, columns and files."""

from . import age, hazmat
from ._errors import AuthenticationError, DeviceError, Error
from ._interop.arrays.libraries import DeviceArray
from ._interop.columns.ragged import Ragged
from ._keys import Key, generate_key
from ._messages.hashing import Hasher, digest, hasher
from ._messages.opened import open as open  # Not in __all__, where it would hide the built-in from `import *`.
from ._messages.rekey import rekey
from ._messages.sealing import decrypt, decrypt_stream, encrypt, encrypt_stream
from ._models.fingerprints import Fingerprint, fingerprint
from ._models.tensor_files import load_metadata, load_tensors, save_tensors
from ._rows.ciphers import decrypt_rows, encrypt_rows
from ._rows.digests import digest_rows
from ._runtime import DeviceInfo, devices

__version__ = "0.1.0"

__all__ = [
    "AuthenticationError",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Fingerprint",
    "Hasher",
    "Key",
    "Ragged",
    "age",
    "decrypt",
    "decrypt_rows",
    "decrypt_stream",
    "devices",
    "digest",
    "digest_rows",
    "encrypt",
    "encrypt_rows",
    "encrypt_stream",
    "fingerprint",
    "generate_key",
    "hasher",
    "hazmat",
    "load_metadata",
    "load_tensors",
    "rekey",
    "save_tensors",
]
