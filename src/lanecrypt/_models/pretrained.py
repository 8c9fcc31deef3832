"""`from_pretrained`: transformers loads from an encrypted folder.

It reads its small files by path, so those are decrypted to a temporary folder. Weights it gets as a state_dict of
stand-ins, each of which is decrypted when transformers says where it goes.
"""

from __future__ import annotations

import copy
import json
import pathlib
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import transformers

from .._files.folders import Draft, place_of
from .._first_use import library
from .._folders.copying import copy_out
from .._folders.sealed import SealedFolder, key_file_format
from .._interop.arrays.frameworks import library_for
from .._interop.arrays.libraries import Library
from .._messages.formats import reader_for
from .._public import public
from .._runtime import CPU
from .._runtime.placement import named_device
from ..typing import Data, DecryptionKey, DeviceLike, Native, PathLike
from .read_ahead import ReadAhead
from .shards import Stored, shards_in, tensors_of
from .slices import load_slice

_CONFIGS = r"(generation_)?config\.json"
_FOR_TOKENIZERS = (
    r"([^/]*(tokenizer|processor|templates)[^/]*/)?[^/]*"
    r"(\.(json|txt|jinja|tiktoken|spm|codes|tokenizer)|(token|piece|spm|bpe|vocab)[^/]*\.model(\.v\d+)?)"
)
"""These are listed, and not the weights, so that weights in a format that we do not know stay off the disk too."""
_CODE = r"[^/]*\.py"
_OFFLOADING = "offloading to a disk would write plaintext weights there; make them fit on the GPUs and the CPU"
_NOT_FOR_CONFIG = "dtype", "torch_dtype", "quantization_config", "generation_config", "variant"


@public
def from_pretrained(
    cls: type, folder: PathLike, key: DecryptionKey, *, context: Data | str = b"", device: DeviceLike | None = None,
    **kwargs: object,
) -> Native:  # fmt: skip
    """What `cls.from_pretrained(folder, **kwargs)` would give for the folder before `encrypt_folder`.

    `cls` is an Auto class, or that of a model, a tokenizer, a processor or a config. Weights are decrypted on the
    devices that `device_map` gives them, and never reach a disk. Configs and a tokenizer's files do, for a moment.
    """
    if not (isinstance(cls, type) and hasattr(cls, "from_pretrained")):
        raise TypeError(f"cls must be a class of transformers, such as AutoTokenizer, not {cls!r:.60}")
    chosen, format_, place = named_device(device), key_file_format(reader_for, key, context), place_of(folder)
    options: dict[str, Any] = kwargs
    is_model = hasattr(cls, "_model_mapping") or hasattr(cls, "state_dict")
    is_config = cls is transformers.AutoConfig or issubclass(cls, transformers.PreTrainedConfig)
    patterns = [_CONFIGS if is_model or is_config else _FOR_TOKENIZERS]
    patterns += [_CODE] if options.get("trust_remote_code") else []
    subfolder = options.pop("subfolder", None) or ""
    with closing(SealedFolder.unlock(place, format_)) as sealed, _decrypted(sealed, subfolder, patterns) as plain:
        if is_model and posixpath.join(subfolder, "adapter_config.json") in sealed.paths:
            raise ValueError("this folder holds a PEFT adapter; read it with safe_open, or merge it before encrypting")
        if (is_model or is_config) and options.get("config") is None and not (plain / "config.json").exists():
            raise ValueError(f"{place / subfolder} has no config.json; if the model is deeper, pass subfolder=")
        if is_model:
            result = _model(cls, sealed, subfolder, plain, chosen, options)
        else:
            result = cls.from_pretrained(str(plain), **options)
    made = result[0] if isinstance(result, tuple) else result
    for each in made, getattr(made, "config", None), getattr(made, "tokenizer", None):
        if hasattr(each, "name_or_path"):
            each.name_or_path = str(place)  # type: ignore[union-attr]
    return result


@contextmanager
def _decrypted(sealed: SealedFolder, subfolder: str, patterns: Sequence[str]) -> Iterator[pathlib.Path]:
    """The subfolder's files that match, in a folder that only this user can enter."""
    prefix = f"{posixpath.normpath(subfolder)}/".removeprefix("./")
    wanted = re.compile(f"{re.escape(prefix)}({'|'.join(patterns)})")
    paths = [*filter(wanted.fullmatch, sealed.paths)]
    if not any(path.startswith(prefix) for path in sealed.paths):
        raise ValueError(f"the folder has no files in {prefix or './'}")
    with TemporaryDirectory(prefix="lanecrypt-") as name:
        copy_out(sealed, paths, Draft(pathlib.Path(name)), CPU)
        (plain := pathlib.Path(name, prefix)).mkdir(parents=True, exist_ok=True)
        yield plain


def _model(
    cls: Any, sealed: SealedFolder, subfolder: str, plain: pathlib.Path, device: object, options: dict[str, Any]
) -> Any:
    places = options.get("device_map")
    if options.get("offload_folder") or "disk" in (places.values() if isinstance(places, Mapping) else [places]):
        raise ValueError(_OFFLOADING)
    kept = {name: options.pop(name) for name in _NOT_FOR_CONFIG if name in options}
    trusted, config = options.setdefault("trust_remote_code", False), options.pop("config", None)
    if not isinstance(config, transformers.PreTrainedConfig):
        maker = getattr(cls, "config_class", None) or transformers.AutoConfig
        config, options = maker.from_pretrained(config or str(plain), return_unused_kwargs=True, **options)
    if hasattr(cls, "_model_mapping"):
        cls, config = _class_for(cls, config, plain, trusted)
    if kept.get("generation_config") is None and cls.can_generate():
        kept["generation_config"] = _generation_config(plain)
    files = [_weights_file(sealed.paths, subfolder, kept.pop("variant", None), config)]
    files += {posixpath.join(subfolder, name) for name in getattr(type(config), "extra_files", ())} & {*sealed.paths}
    with ExitStack() as stack:
        source = _Source(tensors_of([shard for file in files for shard in shards_in(sealed, file, stack)]), device)
        try:
            return cls.from_pretrained(None, config=config, state_dict=source.state_dict(), **options | kept)
        except ValueError as error:  # An automatic map came to the disk, and it asks for the folder that we refuse.
            raise (ValueError(_OFFLOADING) if "offload_folder" in str(error) else error) from None
        finally:
            if source.failures:  # transformers reports some errors only in its log, or as others.
                raise source.failures[0]


def _class_for(auto: Any, config: Any, plain: pathlib.Path, trusted: object) -> tuple[Any, Any]:
    """The model's own class, and its config. An Auto class would want a path, and then takes no state_dict."""
    if type(config) not in auto._model_mapping or (trusted and auto.__name__ in getattr(config, "auto_map", ())):
        (probe := copy.deepcopy(config)).name_or_path = str(plain)  # Where its code is.
        with library("torch").device("meta"):
            return type(auto.from_config(probe, trust_remote_code=bool(trusted))), config
    found = auto._model_mapping[type(config)]
    if isinstance(found, list | tuple):
        found = next((each for each in found if each.__name__ in (config.architectures or ())), found[0])
    if found.config_class is not config.sub_configs.get("text_config"):
        return found, config
    text = copy.deepcopy(config.get_text_config())  # Only the language model of a larger one is asked for.
    if getattr(config, "quantization_config", None) is not None:
        text.quantization_config = config.quantization_config
    return found, text


def _generation_config(plain: pathlib.Path) -> object:
    if (plain / "generation_config.json").exists():
        return transformers.GenerationConfig.from_pretrained(str(plain))
    if (plain / "config.json").exists():
        return transformers.GenerationConfig.from_model_config(json.loads((plain / "config.json").read_bytes()))
    return None


def _weights_file(paths: Sequence[str], subfolder: str, variant: str | None, config: object) -> str:
    """The one that transformers would choose."""
    dotted = f".{variant}" if variant else ""
    usual = f"model{dotted}.safetensors", f"model.safetensors.index{dotted}.json"
    names = [named] if (named := getattr(config, "transformers_weights", None)) else usual
    for path in (posixpath.normpath(posixpath.join(subfolder, name)) for name in names):
        if path in paths:
            return path
    raise ValueError(f"the folder has no {' or '.join(names)}; save the model as safetensors before encrypting it")


class _Source:
    def __init__(self, tensors: Mapping[str, Stored], device: object) -> None:
        self.tensors, self.device, self.failures = tensors, device, list[Exception]()
        self._ahead = ReadAhead(tensors, [sorted(tensors, key=_naturally)], device)
        self._libraries: dict[object, Library] = {}

    def state_dict(self) -> dict[str, _Weight]:
        return {name: _Weight(self, stored) for name, stored in self.tensors.items()}

    def load(self, stored: Stored, index: object, to: Any) -> Any:
        """What is for another maker's GPU goes by way of the host."""
        try:
            place = to if to.type == "cuda" and not library("torch").version.hip else "cpu"
            there = self._libraries.get(place) or self._libraries.setdefault(place, library_for("torch", place))
            if index is ...:
                return self._ahead.get(stored.name, there)
            return load_slice(stored, index, there, self.device)
        except Exception as error:
            self.failures.append(error)
            raise


def _naturally(name: str) -> list[tuple[int, int | str]]:
    """The order in which transformers asks, where layer 10 follows layer 9."""
    return [(0, int(part)) if part.isdecimal() else (1, part) for part in name.split(".")]


class _Weight:
    """To transformers it is one of safetensors' slices, which it takes as `weight[...].to(device, dtype)`."""

    def __init__(self, source: _Source, stored: Stored) -> None:
        self._source, self._stored, self._torch = source, stored, library("torch")

    def get_shape(self) -> list[int]:
        return [*self._stored.entry.shape]

    def get_dtype(self) -> str:
        return self._stored.entry.dtype

    @property
    def dtype(self) -> Any:
        return getattr(self._torch, str(self._stored.dtype))

    def is_floating_point(self) -> bool:
        return bool(self.dtype.is_floating_point)

    def __getitem__(self, index: object) -> Any:
        return self if index is ... else self._source.load(self._stored, index, self._torch.device("cpu"))

    def to(self, device: object = None, dtype: object = None) -> Any:
        place = self._torch.device("cpu" if device is None else device)
        return self._source.load(self._stored, ..., place).to(device=place, dtype=dtype)
