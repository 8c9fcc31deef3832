"""The cases for whole models: the other ways to load one, transformers, checkpoints and `diverged`."""

from __future__ import annotations

import json
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np

import lanecrypt as lc

from .clocks import Lap
from .hashes import Reference
from .job import KEY, Case, Job, Peer, Setting
from .tensors import Weights, are_loaded, loading_to, model_within, random_weights, sampled, size_of

_Way = Callable[[Path, dict[str, Any], Setting, Weights], Callable[[], Any]]


def cases() -> Iterator[Case]:
    yield Case("safe_open", "the 291 tensors, one at a time, by sorted name", partial(_loading, _in_turn("keys")))
    yield Case("safe_open/stored", "the same, in the file's order", partial(_loading, _in_turn("offset_keys")))
    yield Case("load_into", "the 291 tensors, into arrays that exist", partial(_loading, _into))
    yield Case("load", "the 291 tensors, as a tree", partial(_loading, _as_tree))
    yield Case("from_pretrained", "a Llama of 32 layers, from an encrypted folder of three shards", _pretrained)
    yield Case("checkpoint/save", "the 291 tensors, on one rank, synced to the disk", partial(_checkpoint, True))
    yield Case("checkpoint/load", "the same, from the page cache", partial(_checkpoint, False))
    yield Case("diverged", "the 291 tensors, on one rank of gloo, with its exchange", _diverged)


def _in_turn(order: str) -> _Way:
    def call(path: Path, options: dict[str, Any]) -> dict[str, Any]:
        with lc.safe_open(path, KEY, **options) as file:
            return {name: file.get_tensor(name) for name in getattr(file, order)()}

    return lambda path, options, setting, weights: partial(call, path, options)


def _into(path: Path, options: dict[str, Any], setting: Setting, weights: Weights) -> Callable[[], Any]:
    targets = {name: setting.home.put(np.zeros_like(values)) for name, values in weights.items()}

    def call() -> Any:
        with lc.safe_open(path, KEY, **options) as file:
            file.load_into(targets)
        return targets

    return call


def _as_tree(path: Path, options: dict[str, Any], setting: Setting, weights: Weights) -> Callable[[], Any]:
    return partial(lc.load, path, KEY, **options)


def _loading(way: _Way, setting: Setting) -> Job:
    options: dict[str, Any] = loading_to(setting.home) | {"device": setting.device}
    weights, path = random_weights(setting, model_within(setting.size)), setting.folder() / "sealed"
    lc.save(weights, path, KEY, device="cpu")
    peer = partial(Peer, "load_tensors", partial(lc.load_tensors, path, KEY, **options), size_of(weights), waits=True)
    call = way(path, options, setting, weights)
    return Job(call, partial(are_loaded, weights), "the saved tensors", size_of(weights), len(weights), [peer])


def _as_torch(setting: Setting, weights: Weights) -> dict[str, Any]:
    if setting.home.framework not in ("numpy", "torch"):
        raise ImportError(f"this case needs PyTorch on {setting.home.device.id}")
    torch = import_module("torch")
    return {name: torch.tensor(values, device=setting.home.device.id) for name, values in weights.items()}


def _pretrained(setting: Setting) -> Job:
    torch, transformers, place = import_module("torch"), import_module("transformers"), setting.home.device.id
    transformers.logging.disable_progress_bar()
    shapes = model_within(setting.size)
    (words, width), (inner, _) = shapes["embedding"], shapes["layers.0.up"]
    config = transformers.LlamaConfig(
        vocab_size=words, hidden_size=width, intermediate_size=inner, num_attention_heads=4, dtype="float16"
    )
    with torch.device("meta"):
        wanted = transformers.AutoModelForCausalLM.from_config(config).state_dict()
    weights, folder = random_weights(setting, {name: (*each.shape,) for name, each in wanted.items()}), setting.folder()
    config.save_pretrained(plain := folder / "plain")
    files = {name: f"model-{3 * at // len(weights)}.safetensors" for at, name in enumerate(weights)}
    for file in {*files.values()}:
        shard = {name: values for name, values in weights.items() if files[name] == file}
        import_module("safetensors.numpy").save_file(shard, plain / file, {"format": "pt"})
    (plain / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    lc.encrypt_folder(plain, folder / "sealed", KEY, device="cpu")
    auto, load = transformers.AutoModelForCausalLM, import_module("lanecrypt.transformers").from_pretrained
    call = partial(load, auto, folder / "sealed", KEY, device=setting.device, device_map=place)
    peer = Peer(
        "transformers, unencrypted",
        partial(auto.from_pretrained, plain, device_map=place),
        size_of(weights),
        waits=True,
    )
    return Job(
        call, lambda model: are_loaded(weights, model.state_dict()), "the saved tensors", size_of(weights),
        len(weights), [lambda: peer],
    )  # fmt: skip


def _checkpoint(saving: bool, setting: Setting) -> Job:
    weights, folder = random_weights(setting, model_within(setting.size)), setting.folder()
    state, dcp, ours = (
        _as_torch(setting, weights),
        *map(import_module, ("torch.distributed.checkpoint", "lanecrypt.torch")),
    )
    targets = {name: each.new_zeros(each.shape) for name, each in state.items()}
    setting.cleanup.enter_context(warnings.catch_warnings(action="ignore"))  # That there is only one rank.

    def save(writer: Callable[[Path], object], path: Path) -> Lap:
        shutil.rmtree(path, ignore_errors=True)
        start = perf_counter()
        dcp.save(state, storage_writer=writer(path), no_dist=True)
        return Lap(perf_counter() - start, None)

    def load(reader: Callable[[Path], object], path: Path) -> None:
        dcp.load(targets, storage_reader=reader(path), no_dist=True)

    def is_right(result: None) -> bool:
        if saving:
            our_load()
        return are_loaded(weights, targets)

    def peer() -> Peer:
        plain_save = partial(save, dcp.FileSystemWriter, folder / "plain")
        if saving:
            return Peer("FileSystemWriter, unencrypted", plain_save, size_of(weights), waits=True)
        plain_save()
        plain_load = partial(load, dcp.FileSystemReader, folder / "plain")
        return Peer("FileSystemReader, unencrypted", plain_load, size_of(weights), waits=True)

    our_save = partial(save, partial(ours.EncryptedWriter, key=KEY, device=setting.device), folder / "sealed")
    our_load = partial(load, partial(ours.EncryptedReader, key=KEY, device=setting.device), folder / "sealed")
    if not saving:
        our_save()
    return Job(our_save if saving else our_load, is_right, "the saved tensors", size_of(weights), len(weights), [peer])


def _diverged(setting: Setting) -> Job:
    """A lone rank can only agree with itself, so the check is of the digests that it sends."""
    weights, distributed = random_weights(setting, model_within(setting.size)), import_module("torch.distributed")
    state, diverged = _as_torch(setting, weights), import_module("lanecrypt.torch").diverged
    with patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo"):
        distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    setting.cleanup.callback(distributed.destroy_process_group)
    call, blake3 = partial(diverged, state, device=setting.device), Reference("blake3")

    def is_right(result: object) -> bool:
        with patch.object(distributed, "all_gather_object", wraps=distributed.all_gather_object) as exchange:
            call()
        sent = exchange.call_args.args[1]
        digests = {name: blake3.digest(weights[name].reshape(-1).view("uint8").data) for name in sampled(weights)}
        return result == {} and all(sent[name][1][1] == digest for name, digest in digests.items())

    peer = Peer("fingerprint", partial(lc.fingerprint, state, device=setting.device), size_of(weights), waits=True)
    return Job(call, is_right, blake3.name, size_of(weights), len(weights), [lambda: peer])
