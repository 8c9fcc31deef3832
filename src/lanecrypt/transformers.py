"""Loading Hugging Face's models, tokenizers and configs from an encrypted folder. It imports transformers."""

from ._models.pretrained import from_pretrained

__all__ = ["from_pretrained"]
