"""For PyTorch's distributed training: encrypted checkpoints, and finding ranks that disagree. It imports PyTorch."""

from ._models.checkpoints import EncryptedReader, EncryptedWriter
from ._models.replicas import diverged

__all__ = ["EncryptedReader", "EncryptedWriter", "diverged"]
