"""`diverged`: the tensors on which ranks disagree."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

from torch import distributed

from .._errors import Error, explain
from .._interop.arrays.distributed import is_dtensor, local_part
from .._public import public
from .._runtime.placement import named_device
from ..typing import Data, DeviceLike, Module
from .fingerprinting import contents_of, state_of

_Held = dict[str, tuple[Hashable, Hashable]]
"""For each name: which part of the tensor a rank holds, and that part's dtype, shape and digest."""


@public
def diverged(
    tensors: Module | Mapping[str, Data], group: object = None, *, device: DeviceLike | None = None
) -> dict[str, list[int]]:
    """For each name on which the ranks of a process group disagree, the global ranks that differ from most.

    Every rank calls it, and gets the same answer. Only digests are exchanged. A DTensor's parts are compared among
    the ranks that hold the same one. In a tie, the lowest rank counts as right.
    """
    if distributed.get_rank(group) < 0:
        raise ValueError("this rank is not in the group")
    ranks = distributed.get_process_group_ranks(distributed.group.WORLD if group is None else group)
    answers: list[_Held | str] = [""] * len(ranks)
    try:
        mine = _held(tensors, device)
    except Exception as error:  # The others would wait for ever.
        distributed.all_gather_object(answers, explain(error), group)
        raise
    distributed.all_gather_object(answers, mine, group)
    held = {}
    for rank, answer in sorted(zip(ranks, answers, strict=True)):
        if isinstance(answer, str):
            raise Error(f"rank {rank} could not hash its tensors: {answer}")
        held[rank] = answer
    if all(each == mine for each in held.values()):
        return {}
    found = {name: _odd_ranks(name, held) for name in sorted({name for each in held.values() for name in each})}
    return {name: odd for name, odd in found.items() if odd}


def _held(tensors: object, device: object) -> _Held:
    local, parts = {**state_of(tensors)}, dict[str, Hashable]()
    for name, value in local.items():
        if is_dtensor(value):
            local[name], box = local_part(value, name)
            parts[name] = (*box,)
    forms, digests = contents_of(local, None, named_device(device))
    return {name: (parts.get(name), (forms[name], digests[name])) for name in forms}


def _odd_ranks(name: str, held: Mapping[int, _Held]) -> list[int]:
    """First by whether they have the tensor at all, and then by each part of it."""
    polls: dict[Hashable, dict[int, Hashable]] = defaultdict(dict)
    for rank, tensors in held.items():
        polls["present"][rank] = name in tensors
        if name in tensors:
            part, contents = tensors[name]
            polls[part][rank] = contents
    odd = set[int]()
    for votes in polls.values():
        ((winner, _),) = Counter(votes.values()).most_common(1)
        odd |= {rank for rank, vote in votes.items() if vote != winner}
    return sorted(odd)
