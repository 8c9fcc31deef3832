"""Hash and encrypt bulk data where it already is: GPU tensors, columns and files."""

from . import hazmat
from ._containers.ragged import Ragged
from ._devices import devices
from ._errors import AuthenticationError, DeviceError, Error
from ._ops.cipher_rows import decrypt_rows, encrypt_rows
from ._ops.fingerprints import Fingerprint, fingerprint
from ._ops.hashing import digest, digest_rows, hasher
from ._ops.sealing import decrypt, encrypt, generate_key
from ._ops.streams import decrypt_stream, encrypt_stream
from ._ops.tensor_files import load_metadata, load_tensors, save_tensors

__version__ = "0.1.0"

__all__ = [
    "AuthenticationError",
    "DeviceError",
    "Error",
    "Fingerprint",
    "Ragged",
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
    "save_tensors",
]
