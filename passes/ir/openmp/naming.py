"""Names the values that stand for a program's variables, so that remarks can call them by those."""

from __future__ import annotations

import re

from passes.ir.module import Function, Module
from passes.ir.read import debug
from passes.ir.read.demangle import demangled_variable
from passes.ir.syntax import Value


class Namer:
    """Names new values after the variables of one function."""

    def __init__(self, module: Module, function: Function) -> None:
        self._source_names = debug.variable_names(module, function)

    def after(self, variable: Value, unused: str) -> str:
        """Puts a variable's own name before a local name that no other value has."""
        name = self._source_names.get(variable.text, variable.text[1:])
        name = demangled_variable(name) if variable.text[0] == "@" else name
        stem = re.match(r"[A-Za-z_]\w*", name, re.ASCII)
        return f"%{stem[0]}.{unused[1:]}" if stem else unused
