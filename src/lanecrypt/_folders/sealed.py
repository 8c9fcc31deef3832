"""The layout of an encrypted folder. Each part is an ordinary message, with a context that says which part it is."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from .._errors import AuthenticationError, naming
from .._files.folders import Draft, Place, listing
from .._files.key_files import MAX_SIZE, parse_key
from .._files.locations import reading
from .._keys import fetched, generate_key
from .._messages.chunked import Format, Payload
from .._messages.cobblestone import FRAMING, SALT_SIZE, Cobblestone, context_bytes
from .._messages.formats import Take, file_outlet, is_for_age
from .._messages.pipeline import Consumer, pipe
from .._messages.stored import SealedFile
from .._runtime import CPU, of_bytes
from .manifest import MOST_BYTES, Manifest, Member

KEY_FILE, MANIFEST, FILES = "lanecrypt.key", "lanecrypt.manifest", "encrypted"
CHECKPOINT = "lanecrypt.checkpoint"
"""A checkpoint has this one file in place of the first two."""

_A_CHECKPOINT = "this is a distributed checkpoint; load it with lanecrypt.torch.EncryptedReader"
_LITTER = re.compile(r"(.*/)?(\.DS_Store|\._[^/]*|Thumbs\.db|\.lanecrypt-\w+\.part)|\.gitattributes|\.(git|cache)/.*")
"""What desktops, git, Hugging Face's client and a killed `rekey` leave in a folder. None of it is ever read."""


def context_of(part: str, detail: object = b"") -> bytes:
    """No part can pass for another, and no other message under the same key for a part."""
    return f"{part}:".encode() + context_bytes(detail)


def key_file_format(for_: Callable[[object, object], Format], key: object, context: object) -> Format:
    """`for_` is `reader_for` or `writer_for`."""
    key = fetched(key)
    return for_(key, context if is_for_age(key) else context_of(KEY_FILE, context))


def checkpoint_format(key: object, context: object) -> Format:
    if is_for_age(key := fetched(key)):
        raise TypeError(
            "a checkpoint holds pickles, and anyone who has a public key can write age, so it takes only a symmetric "
            "key; to hand that out, use Key.read(path, identity=...)"
        )
    return Cobblestone(key, context_of(CHECKPOINT, context))


def read_small(place: Place, format_: Format, most: int) -> bytes:
    with naming(place), reading(place, pipes=False) as file:
        if (sealed := SealedFile.open(file, format_)).size > most:
            raise ValueError(f"it has more than {most} bytes, which is the limit")
        return sealed.read(range(sealed.size))


def write_small(file: Any, format_: Format, data: bytes, armor: bool = False) -> None:
    with CPU.queue() as queue, file_outlet(file, (payload := format_.begin()).header, armor) as take:
        pipe(queue, of_bytes(data), payload.sealer(queue), Consumer(take, on_host=True))


def _write_key_file(file: Any, format_: Format, data_key: bytes, armor: bool) -> None:
    write_small(file, format_, f"{data_key.hex()}\n".encode(), armor)


def begin_member(data_key: bytes, path: str) -> Payload:
    return Cobblestone(data_key, context_of(FILES, path)).begin()


def salt_of(header: bytes) -> str:
    return header[:SALT_SIZE].hex()


def looks_sealed(paths: Collection[str]) -> bool:
    """Whether a folder of these files is an encrypted one, or what is left of one."""
    return MANIFEST in paths or (KEY_FILE in paths and any(path.startswith(f"{FILES}/") for path in paths))


class SealedFolder:
    """The files that a manifest lists, which lie under `place`."""

    def __init__(self, place: Place, data_key: bytes, manifest: Manifest) -> None:
        self.place, self._data_key, self.manifest = place, data_key, manifest

    @classmethod
    def unlock(cls, folder: Place, format_: Format, sizes: dict[str, int] | None = None) -> SealedFolder:
        """This verifies the names and the sizes of all the files. Each one's contents are verified as it is read.

        A caller that has listed the folder passes its `sizes`.
        """
        sizes = listing(folder).sizes if sizes is None else sizes
        if not looks_sealed(sizes):
            reason = _A_CHECKPOINT if CHECKPOINT in sizes else f"this folder has no {MANIFEST}, so it is not encrypted"
            raise IsADirectoryError(errno.EISDIR, reason, str(folder))
        for name in {KEY_FILE, MANIFEST} - sizes.keys():
            raise AuthenticationError(f"{folder / name} is missing")
        text = read_small(folder / KEY_FILE, format_, MAX_SIZE)
        with naming(folder / KEY_FILE):
            data_key = parse_key(text)
            manifest_format = Cobblestone(data_key, context_of(MANIFEST))
        try:
            manifest = Manifest.from_json(read_small(folder / MANIFEST, manifest_format, MOST_BYTES))
        except AuthenticationError:
            fault = f"it was changed, or it and {KEY_FILE} come from different folders or versions"
            raise AuthenticationError(f"{folder / MANIFEST}: {fault}") from None
        _check_listing(folder, manifest, sizes)
        return cls(folder / FILES, data_key, manifest)

    @property
    def paths(self) -> list[str]:
        return [*self.manifest.files]

    def open(self, path: str, stack: ExitStack) -> SealedFile:
        """It can be read until the stack is closed."""
        member, place = self.manifest.files[path], self.place / path
        with naming(place):
            format_ = _Listed(self._data_key, context_of(FILES, path), member)
            sealed = SealedFile.open(stack.enter_context(reading(place, pipes=False)), format_)
            if sealed.size != member.size:
                raise AuthenticationError("it has not the size that the manifest gives")
        return stack.enter_context(closing(sealed))

    def write_key_file(self, file: Any, format_: Format, armor: bool) -> None:
        _write_key_file(file, format_, self._data_key, armor)

    def close(self) -> None:
        """Let go of the data key, whatever still refers to this."""
        self._data_key = b""


class _Listed(Cobblestone):
    """It opens only the ciphertext that the manifest means."""

    def __init__(self, key: bytes, context: bytes, member: Member) -> None:
        super().__init__(key, context)
        self._salt = member.salt

    def open(self, header: bytes) -> Payload:
        if salt_of(header) != self._salt:
            raise AuthenticationError("it was changed, or swapped for another file, or comes from another version")
        return super().open(header)


def _check_listing(folder: Place, manifest: Manifest, sizes: dict[str, int]) -> None:
    wanted = {f"{FILES}/{path}": FRAMING.sealed_size(member.size) for path, member in manifest.files.items()}
    faults = [f"{name} is missing" for name in wanted if name not in sizes]
    added = sizes.keys() - wanted.keys() - {KEY_FILE, MANIFEST}
    faults += [f"{name} was added" for name in sorted(added) if not _LITTER.fullmatch(name)]
    faults += [
        f"{name} has {sizes[name]} bytes and not {size}, so it was changed or comes from another version"
        for name, size in wanted.items()
        if sizes.get(name, size) != size
    ]
    if faults:
        more = f"; and {len(faults) - 5} more" if faults[5:] else ""
        raise AuthenticationError(f"{folder}: it is not as it was written: {'; '.join(faults[:5])}{more}")


class FolderWriter:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._data_key, self.manifest = draft, generate_key(), Manifest()

    @contextmanager
    def member(self, path: str, size: int, executable: bool) -> Iterator[tuple[Payload, Take]]:
        """A new message, and what takes its chunks."""
        payload = begin_member(self._data_key, path)
        with self._draft.file(f"{FILES}/{path}") as file, file_outlet(file, payload.header) as take:
            yield payload, take
        self.manifest.files[path] = Member(salt_of(payload.header), size, executable)

    def finish(self, format_: Format, armor: bool = False) -> None:
        """The key file comes last, so that behind a URL too, nothing opens before all of it is there."""
        with self._draft.file(MANIFEST) as file:
            write_small(file, Cobblestone(self._data_key, context_of(MANIFEST)), self.manifest.to_json())
        with self._draft.file(KEY_FILE) as file:
            _write_key_file(file, format_, self._data_key, armor)
