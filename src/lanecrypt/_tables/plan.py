"""What is to be done to a table, whatever its columns turn out to be."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from .._algorithms import hash_named, with_hmac

Action = Literal["hash", "hmac", "encrypt", "tokenize", "decrypt", "rotate", "drop"]
_Pair: TypeAlias = tuple[str, str]
Columns: TypeAlias = str | Mapping[str, str] | Iterable[str | _Pair]


class Step(NamedTuple):
    action: Action
    name: str
    into: str | None = None
    """The new column that gets the result, if it does not replace this one."""


def steps_for(columns: Mapping[Action, Columns]) -> list[Step]:
    steps = []
    for action, given in columns.items():
        listed = [given] if isinstance(given, str) else given.items() if isinstance(given, Mapping) else given
        for each in listed if isinstance(listed, Iterable) else [listed]:
            match each:
                case str():
                    steps.append(Step(action, each))
                case (str(name), str(into)) if action != "drop":
                    steps.append(Step(action, name, None if into == name else into))
                case _:
                    raise TypeError(f"--{action} takes the names of columns as str, not {type(each).__name__}")
    return [*dict.fromkeys(steps)]


@dataclass(frozen=True)
class Plan:
    """It travels to a cluster's workers."""

    steps: Sequence[Step]
    aad_column: str | None
    algorithm: str
    trim: bool
    lower: bool
    binary: bool
    allow_changes: bool
    device: str | None

    def __post_init__(self) -> None:
        if not (isinstance(self.algorithm, str) and isinstance(self.aad_column, str | None)):
            raise TypeError("--algorithm and --aad-column each take one name, as str")
        if not self.steps:
            raise ValueError("no column is named; pass --hash, --hmac, --encrypt, --tokenize, --decrypt or --drop")
        if self.binary and not self.uses("decrypt"):
            raise ValueError("--binary applies only to --decrypt")
        if (self.trim or self.lower) and not self.uses("hash", "hmac"):
            raise ValueError("--trim and --lower apply only to --hash and --hmac, since a cipher must lose nothing")
        if self.aad_column is not None and not self.uses("encrypt", "decrypt", "rotate"):
            raise ValueError("--aad-column applies only to --encrypt, --decrypt and --rotate, since tokens must join")
        engine = hash_named(self.algorithm)
        if engine.keyed:
            raise ValueError("--algorithm names a plain hash, such as sha256; --hmac makes an HMAC of it")
        if self.uses("hmac") and engine.name not in with_hmac():
            raise ValueError(f"--hmac works over {', '.join(with_hmac())}")

    @property
    def names(self) -> list[str]:
        """Of the columns that the table must have."""
        named = dict.fromkeys([*(step.name for step in self.steps), self.aad_column])
        return [name for name in named if name is not None]

    @property
    def protects(self) -> bool:
        return self.uses("hash", "hmac", "encrypt", "tokenize", "drop")

    def uses(self, *actions: Action) -> bool:
        return any(step.action in actions for step in self.steps)

    def check_changes(self, columns: Sequence[str], fate: str) -> None:
        """Raise unless the user accepts what would happen to these columns, which no option asked for."""
        if columns and not self.allow_changes:
            others = f" (likewise {', '.join(map(repr, columns[1:]))})" if columns[1:] else ""
            raise ValueError(f"column {columns[0]!r} {fate}{others}; pass --allow-changes to accept that")
