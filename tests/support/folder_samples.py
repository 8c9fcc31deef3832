"""Folders to test with, and the format's text as code that uses nothing of ours."""

import json
import os
from pathlib import Path

import pytest

import references
from samples import noise

FILES = {
    "config.json": b'{"layers": 2}',
    "empty": b"",
    "lanecrypt.key": b"a name that the layout uses too",
    "one chunk": noise(16384),
    "shards/a.bin": noise(100_000),
    "shards/b.bin": noise(100_001)[1:],
    "shards/deep/na\u00efve \U0001f511.txt": b"text",
}


def write_folder(folder, files=FILES):
    for name, data in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return Path(folder)


def read_folder(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def unsealed_folder(folder, data_key):
    """With `cryptography` alone."""
    manifest = json.loads(
        references.unseal((folder / "lanecrypt.manifest").read_bytes(), data_key, b"lanecrypt.manifest:")
    )
    files = {}
    for name, listed in manifest["files"].items():
        sealed = (folder / "encrypted" / name).read_bytes()
        files[name] = references.unseal(sealed, data_key, b"encrypted:" + name.encode())
        assert (sealed[:24].hex(), len(files[name])) == (listed["salt"], listed["size"])
    return files


def sealed_folder(folder, key, files, change=lambda manifest: manifest):
    """The same way back. A file whose name cannot be written is only listed."""
    data_key, listed = os.urandom(32), {}
    for name, data in files.items():
        sealed = references.seal(data, data_key, b"encrypted:" + name.encode())
        listed[name] = {"salt": sealed[:24].hex(), "size": len(data), "executable": False}
        write_folder(folder, {f"encrypted/{name}": sealed})
    manifest = json.dumps(change({"version": 1, "files": listed, "empty_folders": {}})).encode()
    head = {
        "lanecrypt.key": references.seal(data_key.hex().encode(), key, b"lanecrypt.key:"),
        "lanecrypt.manifest": references.seal(manifest, data_key, b"lanecrypt.manifest:"),
    }
    return write_folder(folder, head)


def sharded_model(folder, tensors, count=3):
    """As Hugging Face lays one out."""
    save = pytest.importorskip("safetensors.numpy").save
    places = {name: f"model-{at % count + 1:05}-of-{count:05}.safetensors" for at, name in enumerate(tensors)}
    files = {
        file: save({name: tensors[name] for name in tensors if places[name] == file}, {"format": "pt"})
        for file in {*places.values()}
    }
    return write_folder(folder, files | {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()})
