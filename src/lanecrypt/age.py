"""Keys for the age format (https://c2sp.org/age). Given one of these as `key`, a call writes or reads age."""

from ._age.keys import Identity, Passphrase, Recipient
from ._messages.key_files import read_identities, read_recipients

__all__ = ["Identity", "Passphrase", "Recipient", "read_identities", "read_recipients"]
