"""A published answer, which `lanecrypt selftest` asks each device for."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Answer:
    algorithm: str
    message: bytes
    result: bytes
    key: bytes | None = None
    iv: bytes | None = None
    aad: bytes | None = None
