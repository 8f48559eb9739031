"""Decides how each array variable of a function is held.

An *alias* is another name for an array, and a *borrowed* variable is a view or an argument. Neither
counts a reference, so whatever holds their memory must be kept alive while they are in use. A new
array is *lazy* if its one user can compute its cells, and *scratch* if no code of Numba's keeps it.
All other variables count references, as in Numba.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numba.core import analysis, ir, types

from .operation import Operation, Result, Var
from .program import Program, is_number
from .recognise import recognise

_NEW = (Result.LAZY, Result.FILTERED, Result.STORED)
_MEASURES = ("shape", "size", "ndim", "dtype", "itemsize", "strides", "nbytes")
_PURE_MODULES = ("builtins", "math", "cmath", "numpy")
_READING = frozenset(
    ["getattr", "getitem", "static_getitem", "build_tuple", "exhaust_iter", "binop", "unary"]
)


class KeepAlive(ir.Stmt):  # type: ignore[misc]
    """A use of some variables that does nothing, so that Numba deletes them no earlier."""

    def __init__(self, variables: list[Var], loc: Any) -> None:
        self.variables, self.loc = variables, loc

    def __str__(self) -> str:
        return f"keep {', '.join(each.name for each in self.variables)}"


@dataclass(frozen=True)
class _Place:
    label: int
    position: int
    statement: Any


class Lifetimes:
    def __init__(self, program: Program) -> None:
        """Adds `KeepAlive` statements to the program."""
        self._program, self._graph = program, analysis.compute_cfg_from_blocks(program.blocks)
        self._places = [
            _Place(label, position, each)
            for label, block in sorted(program.blocks.items())
            for position, each in enumerate(block.body)
        ]
        found = ((id(each.statement), recognise(program, each.statement)) for each in self._places)
        self._operations = {key: operation for key, operation in found if operation}
        self._uses: dict[str, list[_Place]] = defaultdict(list)
        self._definitions: dict[str, list[_Place]] = defaultdict(list)
        self._index()
        self.fixed = self._fixed()
        """The arrays that are assigned once, and before all their uses."""
        self.aliases = self._aliases()
        self.borrowed: set[str] = set()
        self.lazy: set[str] = set()
        self.scratch: set[str] = set()
        self.confined: set[str] = set()
        """The scratch arrays that are made in a loop, and that do not outlast one of its turns."""
        self._held_by: dict[str, list[Var]] = {}
        self._borrow()
        self._place_new_arrays()
        self._keep_alive()

    def operation(self, statement: Any) -> Operation | None:
        return self._operations.get(id(statement))

    def original(self, name: str) -> str:
        return self.aliases.get(name, name)

    def is_read_by_numba(self, name: str) -> bool:
        """Says whether any statement needs the variable's value in Numba's own form."""
        return any(not self._is_ours(each, name) for each in self._uses[name])

    def is_used_here(self, name: str) -> bool:
        return any(self._is_ours(each, name) for each in self._uses[name])

    def _is_ours(self, use: _Place, name: str) -> bool:
        statement = use.statement
        if operation := self.operation(statement):
            return any(each.name == name for each in operation.arrays)
        return isinstance(statement, ir.Assign) and statement.target.name in self.aliases

    def _index(self) -> None:
        for place in self._places:
            statement = place.statement
            used = statement.list_vars()
            if isinstance(statement, ir.Assign):
                if self._program.is_array(statement.target):
                    self._definitions[statement.target.name].append(place)
                source = statement.value
                used = [source] if isinstance(source, ir.Var) else []
                used += source.list_vars() if isinstance(source, ir.Expr) else []
            for name in {each.name for each in used if self._program.is_array(each)}:
                self._uses[name].append(place)

    def _fixed(self) -> dict[str, _Place]:
        dominators = self._graph.dominators()

        def precedes(first: _Place, second: _Place) -> bool:
            if first.label == second.label:
                return first.position < second.position
            return first.label < second.label and first.label in dominators[second.label]

        return {
            name: places[0]
            for name, places in self._definitions.items()
            if len(self._program.values[name]) == 1
            and all(precedes(places[0], each) for each in self._uses[name])
        }

    def _copied(self, place: _Place) -> Var | None:
        """Returns the array that an assignment only gives another name to."""
        program, statement = self._program, place.statement
        source, operation = statement.value, self.operation(statement)
        if operation and operation.result is Result.UPDATE:
            source = operation.arrays[0]
        elif program.is_method(statement.target) and getattr(source, "op", "") == "getattr":
            source = source.value
        is_same = isinstance(source, ir.Var) and program.type(source) == program.type(
            statement.target
        )
        return source if is_same else None

    def _aliases(self) -> dict[str, str]:
        """A variable of a loop that is only ever updated in place is an alias too."""
        sources = {
            name: list(map(self._copied, places)) for name, places in self._definitions.items()
        }
        result = {}
        for name in sources:
            pending, seen, originals = [name], {name}, set()
            while pending:
                given = sources.get(each := pending.pop(), [None])
                if not all(given) or len(given) != len(self._program.values[each]):
                    originals.add(each)
                    continue
                pending += {source.name for source in given if source} - seen
                seen.update(pending)
            if len(originals) == 1 and name not in originals and originals <= self.fixed.keys():
                (result[name],) = originals
        return result

    def _borrow(self) -> None:
        for name, place in self.fixed.items():
            operation = self.operation(place.statement)
            base = operation.arrays[0] if operation and operation.result is Result.VIEW else None
            if isinstance(place.statement.value, ir.Arg):
                self._held_by[name] = []
            elif base and self.original(base.name) in self.fixed:
                self._held_by[name] = [base]
        self.borrowed.update(self._held_by)

    def _uses_of(self, original: str) -> Iterator[tuple[_Place, str]]:
        """Yields the uses under any of its names, other than the copies between those."""
        for name in (original, *(k for k, each in self.aliases.items() if each == original)):
            for use in self._uses[name]:
                is_copy = not self.operation(use.statement) and self._is_ours(use, name)
                if not is_copy:
                    yield use, name

    def _uses_of_memory(self, original: str) -> list[tuple[_Place, str]]:
        found = list(self._uses_of(original))
        for use, name in list(found):
            view = use.statement.target.name if isinstance(use.statement, ir.Assign) else None
            if view in self._held_by and self._is_ours(use, name):
                found += self._uses_of_memory(view)
        return found

    def _place_new_arrays(self) -> None:
        new = {
            name: operation
            for name, place in self.fixed.items()
            if (operation := self.operation(place.statement)) and operation.result in _NEW
        }
        for name, operation in new.items():
            if operation.result is not Result.STORED and self._can_wait(name, operation):
                self.lazy.add(name)
                self._held_by[name] = list(operation.arrays)
        for name in new.keys() - self.lazy:
            uses = self._uses_of_memory(name)
            if all(self._keeps_nothing(*each) for each in uses):
                self.scratch.add(name)
                loops = self._graph.in_loops(self.fixed[name].label)
                if loops and all(use.label in loop.body for use, _ in uses for loop in loops):
                    self.confined.add(name)

    def _can_wait(self, name: str, operation: Operation) -> bool:
        """Says whether an array has one user, which comes before its operands can change."""
        uses, made = list(self._uses_of(name)), self.fixed[name]
        if len(uses) != 1 or uses[0][0].label != made.label:
            return False
        ((use, alias),) = uses
        user = self.operation(use.statement)
        if user is None or (operation.result is Result.FILTERED and not user.filters):
            return False
        mentions = [
            [each.name for each in listed].count(alias) for listed in (user.arrays, user.streamed)
        ]
        between = self._program.blocks[made.label].body[made.position + 1 : use.position]
        return (
            mentions == [1, 1]
            and made.position < use.position
            and all(map(self._is_quiet, between))
        )

    def _is_quiet(self, statement: Any) -> bool:
        """Says whether a statement surely changes no array, and lets go of none."""
        if not isinstance(statement, ir.Assign):
            return False
        program, name, source = self._program, statement.target.name, statement.value
        if program.is_array(statement.target) and self.original(name) not in self.fixed:
            return False
        if operation := self.operation(statement):
            return operation.result is not Result.UPDATE
        if not isinstance(source, ir.Expr):
            return True
        given = [program.type(each) for each in source.list_vars()]
        if source.op != "call":
            plain = types.Array | types.BaseTuple | types.SliceType | types.Module | types.NoneType
            return source.op in _READING and all(
                is_number(e) or isinstance(e, plain) for e in given
            )
        call = program.call(source)
        module = getattr(call and call.function, "__module__", None) or ""
        operands = (program.type(each) for each in source.list_vars() if each is not source.func)
        return (
            call is not None and call.function is len and isinstance(given[-1], types.Array)
        ) or (
            module.split(".")[0] in _PURE_MODULES
            and all(is_number(each) or each is types.none for each in operands)
        )

    def _keeps_nothing(self, use: _Place, name: str) -> bool:
        program, statement = self._program, use.statement
        if operation := self.operation(statement):
            is_shared = operation.result is Result.VIEW or (
                operation.result is Result.UPDATE
                and isinstance(statement, ir.Assign)
                and program.is_array(statement.target)
            )
            if is_shared and operation.arrays[0].name == name:
                return (
                    statement.target.name in self.borrowed or statement.target.name in self.aliases
                )
            return self._is_ours(use, name)
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            return statement.target.name == name and program.is_number(statement.value)
        source = statement.value if isinstance(statement, ir.Assign) else None
        if not isinstance(source, ir.Expr):
            return False
        if source.op in ("getitem", "static_getitem"):
            return source.value.name == name and program.is_number(statement.target)
        call = program.call(source)
        return (source.op == "getattr" and source.attr in _MEASURES) or bool(
            call and call.function is len
        )

    def _holders(self, variable: Var) -> Iterator[Var]:
        name = self.original(variable.name)
        if name in self._held_by:
            for each in self._held_by[name]:
                yield from self._holders(each)
        else:
            yield self.fixed[name].statement.target if name in self.fixed else variable

    def _keep_alive(self) -> None:
        needed: dict[int, dict[str, Var]] = defaultdict(dict)
        for name in (*self._held_by, *self.aliases):
            holders = {
                e.name: e for e in self._holders(self._definitions[name][0].statement.target)
            }
            for use in self._uses[name]:
                needed[id(use.statement)] |= holders
        for block in self._program.blocks.values():
            body = []
            for each in block.body:
                body.append(each)
                if variables := needed.get(id(each)):
                    body.append(KeepAlive(list(variables.values()), each.loc))
            block.body = body
