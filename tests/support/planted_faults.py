"""A kernel with a fault planted in each of its loops and branches, and a switch that turns on one at a time.

The fault is that whatever the loop or branch writes becomes garbage. Values that steer the kernel are spared, since
garbage there could crash it. If it writes no others itself, all output is spoiled once it has run.
"""

import re
import sys
from contextlib import contextmanager
from unittest import mock

import whole_ir as ir
from lanecrypt._ir import control
from lanecrypt._ir.operations import Op
from lanecrypt._ir.program import TRACING, walk
from lanecrypt._ir.secrecy import secrets
from lanecrypt._runtime import device as devices

_KERNEL_SOURCE = re.compile(r"lanecrypt\.(?!_ir)")
_GARBAGE = 0x5A3C_96E1_7B48_D2F5


def _place():
    """The function and the line of kernel source that is being traced."""
    frame = sys._getframe()
    while not _KERNEL_SOURCE.match(frame.f_globals["__name__"]) or frame.f_code.co_name == "either":
        frame = frame.f_back
    return frame.f_code.co_qualname.partition(".<")[0], frame.f_lineno


def _traced_with_places(function, target, variant):
    places, inside = {}, control.inside

    def noting(node):
        places[node.number] = (*_place(), node.op)
        return inside(node)

    with mock.patch.object(control, "inside", noting):
        return ir.trace(function, target, *variant), places


class Planted:
    """`places` names each loop and branch. Those that one line of source makes share a fault."""

    def __init__(self, kernel, device, variant):
        self.kernel, self.variant, self._fault = kernel, variant, 0
        self._program, places = _traced_with_places(kernel.function, device.target, variant)
        self.places = sorted({*places.values()})
        self._faults = {number: 1 + self.places.index(place) for number, place in places.items()}
        self._plant()
        self._compiled = device.load(self._program, device.compile(self._program, device.print(self._program)[0]))
        self.device = device.restricted()
        self.device.kernels = device.kernels | {(kernel.function, variant): self._compiled}

    def passes(self, place=None):
        """Whether the kernel's check passes with the fault at that place, or with none."""
        self._fault = 0 if place is None else 1 + self.places.index(place)
        with mock.patch.object(devices, "OBSERVERS", [self._add_switch]):
            return self.kernel.check(self.device, *self.variant)

    def _add_switch(self, queue):
        launch = queue.launch

        def with_switch(kernel, amount, work, values, owners):
            launch(kernel, amount, work, values + (self._fault,) * (kernel is self._compiled), owners)

        queue.launch = with_switch

    def _plant(self):
        program, token = self._program, TRACING.set(self._program)
        self._secret = secrets(list(walk(program.body)))
        with self._rewriting(program) as nodes:
            self._switch, self._spoiled = ir.parameter("scalar"), ir.Variable(ir.word(0))
            self._rewrite(nodes, ir.word(0, 1))
        TRACING.reset(token)

    @contextmanager
    def _rewriting(self, holder):
        outer, nodes = self._program.scope, holder.body
        self._program.scope = holder.body = []
        yield nodes
        self._program.scope = outer

    def _is_safe_to_spoil(self, node):
        if node.op in (Op.STORE, Op.STORE_XOR):
            return node.args[0].op is Op.POINTER or node.args[0].holds != "public"
        return node.op is Op.SET and node.args[0].number in self._secret

    def _rewrite(self, nodes, faulty):
        for node in nodes:
            if node.body is not None:
                with self._rewriting(node) as inner:
                    chosen = self._switch == self._faults[node.number]
                    if not any(map(self._is_safe_to_spoil, inner)):
                        self._spoiled.value = self._spoiled_so_far() | chosen.to(32)
                    self._rewrite(inner, faulty | chosen)
            elif self._is_safe_to_spoil(node):
                is_output = node.args[0].op in (Op.POINTER, Op.KEYS, Op.ANYWHERE)
                condition = faulty | (self._spoiled_so_far() != 0) if is_output else faulty
                node.args = (*node.args[:-1], ir.select(condition, _GARBAGE, node.args[-1]))
            self._program.scope.append(node)

    def _spoiled_so_far(self):
        return ir.Word(Op.GET, (self._spoiled._slot,), 32)
