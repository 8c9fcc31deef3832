"""The check that no branch and no address depends on a secret."""

from .banks import Warp
from .operations import Op
from .program import Node, Program, walk

_TIMED = Op.WHEN, Op.LOOP, Op.WHILE_BELOW, Op.DIV, Op.REM


def leaks(program: Program) -> list[str]:
    """Describe each place where a secret decides a branch, a select, an address or a division, or is published.

    Whatever is loaded from memory that is not declared public is secret, as is whatever is computed from a
    secret, until `reveal` says otherwise. A select counts because a compiler may make it a branch, or a choice
    between two addresses. On a GPU with banks, secrets may index a banked table if no two threads can meet in one.
    """
    nodes = list(walk(program.body))
    secret, warp = secrets(nodes), Warp()
    found = []
    for node in nodes:
        tainted = [arg.number in secret for arg in node.args]
        if (node.op in _TIMED and any(tainted)) or (node.op is Op.SELECT and tainted[0]):
            found.append(f"{program.name}: a secret decides {node.op} {node.number}")
        if node.args and node.args[0].type == "memory" and node.op is not Op.ADDRESS:
            holds = node.args[0].holds
            if tainted[1] and not (holds == "banked" and node.op is Op.LOAD and "banks" in program.target.features):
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
            loaded = node.op in (Op.LOAD, Op.FETCH_ADD) and node.args[0].holds != "public"
            if node.op is not Op.REVEAL and (loaded or any(arg.number in secret for arg in node.args)):
                secret.add(node.args[0].number if node.op is Op.SET else node.number)
    return secret
