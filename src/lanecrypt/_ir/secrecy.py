"""The check that no branch and no address depends on a secret."""

from __future__ import annotations

from .banks import Warp
from .program import Node, Program, walk

_ACCESSES = ("load", "store", "store_xor", "fetch_add", "prefetch")


def leaks(program: Program) -> list[str]:
    """Describe each place where a secret decides a branch, a select, an address or a division, or is published.

    Whatever is loaded from memory that is not declared public is secret, as is whatever is computed from a
    secret, until `reveal` says otherwise. A select counts because a compiler may make it a branch, or a choice
    between two addresses. On a GPU, secrets may index a banked table if no two threads can meet in a bank.
    """
    nodes = list(walk(program.body))
    secret, warp = secrets(nodes), Warp()
    found = []
    for node in nodes:
        tainted = [arg.number in secret for arg in node.args]
        if (node.op in ("when", "loop", "div", "rem") and any(tainted)) or (node.op == "select" and tainted[0]):
            found.append(f"{program.name}: a secret decides {node.op} {node.number}")
        if node.op in _ACCESSES:
            holds = node.args[0].detail[1]
            if tainted[1] and not (holds == "banked" and node.op == "load" and program.target.gpu):
                found.append(f"{program.name}: a secret decides the address of {node.op} {node.number}")
            elif tainted[1] and not warp.keeps_apart(node):
                found.append(f"{program.name}: a secret decides which threads meet in a bank at load {node.number}")
            if holds == "public" and any(tainted[2:]):
                found.append(f"{program.name}: {node.op} {node.number} puts a secret in public memory")
    return found


def secrets(nodes: list[Node]) -> set[int]:
    """The numbers of the secret nodes. Loops carry values backwards, so the nodes are visited until nothing changes."""
    secret: set[int] = set()
    known = -1
    while known < len(secret):
        known = len(secret)
        for node in nodes:
            loaded = node.op in ("load", "fetch_add") and node.args[0].detail[1] != "public"
            if node.op != "reveal" and (loaded or any(arg.number in secret for arg in node.args)):
                secret.add(node.args[0].number if node.op == "set" else node.number)
    return secret
