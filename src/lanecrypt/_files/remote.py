"""Objects behind fsspec URLs, such as s3://bucket/name. fsspec's own configuration supplies the credentials."""

from __future__ import annotations

import copy
import errno
import io
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._first_use import FIRST_USE, library
from .atomic import draft_name

_RANGE = 2 << 20
"""A longer read is made of ranges of about this size, which are all asked for at once."""
_PART = 20 << 20
"""Of an upload to S3, unless the user has chosen. Its libraries hold several copies of each."""


def is_url(name: str) -> bool:
    return bool(re.match(r"([A-Za-z][\w+.-]+::)*[A-Za-z][\w+.-]+://", name))


def shown(name: str) -> str:
    """For errors: a URL without its password or its signature."""
    return re.sub(r"(?<=://)[^/@]*@|\?.*", "", name) if is_url(name) else name


class Remote:
    def __init__(self, url: str) -> None:
        self.name = shown(url)
        try:
            fsspec = library("fsspec")
        except ImportError:
            raise ImportError("a URL needs fsspec; pip install 'lanecrypt[remote]'") from None
        with FIRST_USE:  # This imports each protocol's own package.
            for protocol in url.partition("://")[0].split("::"):
                fsspec.get_filesystem_class(protocol)
        with self.blamed():
            self.system, self.path = fsspec.url_to_fs(url)

    def __str__(self) -> str:
        return self.name

    def __truediv__(self, path: str) -> Remote:
        child = copy.copy(self)
        child.name, child.path = (f"{each.rstrip('/')}/{path}" if path else each for each in (self.name, self.path))
        return child

    def details(self) -> dict[str, Any]:
        with self.blamed():
            self.system.invalidate_cache(self.path)
            return dict(self.system.info(self.path))

    def sizes(self) -> dict[str, int]:
        """Of each object under this folder, by its relative path. Those that only mark a folder are left out."""
        if self.details()["type"] != "directory":
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), self.name)
        with self.blamed():
            self.system.invalidate_cache()
            found, start = self.system.find(self.path, detail=True), f"{self.path.rstrip('/')}/"
        return {name.removeprefix(start): each["size"] for name, each in sorted(found.items()) if name[-1] != "/"}

    def speaks(self, protocol: str) -> bool:
        known = self.system.protocol
        return protocol in ([known] if isinstance(known, str) else known)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Each store's library has exceptions of its own. They become an OSError that names the URL."""
        try:
            yield
        except Exception as error:
            for kind, number in (FileNotFoundError, errno.ENOENT), (IsADirectoryError, errno.EISDIR):
                if isinstance(error, kind):
                    raise OSError(number, os.strerror(number), self.name) from None
            reason = re.sub(r"\?\S+", "", getattr(error, "strerror", None) or str(error)) or type(error).__name__
            raise OSError(
                errno.EACCES if isinstance(error, PermissionError) else errno.EIO, reason, self.name
            ) from None


class RemoteFile(io.RawIOBase):
    """Any thread may read it anywhere, with `read_at`."""

    advance: Callable[[int], None] | None = None

    def __init__(self, remote: Remote) -> None:
        self.remote, details = remote, remote.details()
        with remote.blamed():
            if details["type"] == "directory":
                raise IsADirectoryError
            if details["size"] is None:
                raise OSError("the server does not tell its size, so it cannot be read in ranges")
        self.size: int = details["size"]

    def read_at(self, buffer: memoryview, offset: int) -> int:
        if (size := min(len(buffer), self.size - offset)) <= 0:
            return 0
        count, remote = max(round(size / _RANGE), 1), self.remote
        edges = [offset + size * i // count for i in range(count + 1)]
        with remote.blamed():
            parts = remote.system.cat_ranges([remote.path] * count, edges[:-1], edges[1:])
            for start, stop, part in zip(edges, edges[1:], parts, strict=False):
                if isinstance(part, Exception):
                    raise part
                if len(part) != stop - start:
                    raise OSError("it changed while it was being read, or its server does not serve ranges")
                buffer[start - offset : stop - offset] = part
        if self.advance:
            self.advance(size)
        return size


class _Upload(io.RawIOBase):
    def __init__(self, remote: Remote, file: Any) -> None:
        self.remote, self.file = remote, file

    def write(self, data: Any) -> int:
        with self.remote.blamed():
            self.file.write(bytes(data))
        return len(data)


@contextmanager
def upload(remote: Remote) -> Iterator[io.RawIOBase]:
    """A file that becomes the object if the block succeeds, and otherwise leaves none, and any earlier one as it was.

    S3 shows an upload only once it is completed. Elsewhere, it is written under another name and then moved.
    """
    system, held_back = remote.system, remote.speaks("s3")
    draft = remote.path if held_back else posixpath.join(posixpath.dirname(remote.path), draft_name())
    with remote.blamed():
        if remote.name.endswith("/") or (not held_back and system.isdir(remote.path)):
            raise IsADirectoryError
        unset = held_back and "default_block_size" not in system.storage_options
        file = system.open(draft, "wb", _PART if unset else None, autocommit=not held_back)
    try:
        yield _Upload(remote, file)
        with remote.blamed():
            file.close()
            file.commit() if held_back else system.mv(draft, remote.path)
    except BaseException:
        with suppress(Exception):
            if held_back:
                file.closed = True  # Or else it would send the rest when it is collected.
                file.discard()
            else:
                with suppress(Exception):
                    file.close()
                system.rm_file(draft)
        raise
