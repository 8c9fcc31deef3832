"""Every name of the IR in one module."""
# ruff: noqa: F403

from lanecrypt._ir.control import *
from lanecrypt._ir.memory import *
from lanecrypt._ir.program import *
from lanecrypt._ir.trace import *
from lanecrypt._ir.words import *
