"""Values that are the same throughout a region. The host computes them, as parameters."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable

from passes.algebra.poly import Condition, param
from passes.ir import metadata
from passes.ir.analysis import pointers
from passes.ir.instruction import Instruction
from passes.ir.layout import scalar_bytes
from passes.ir.syntax import Value
from passes.model import expr
from passes.model.expr import Constant, Expr, Op, Outside, Uniform
from passes.model.scop import HostLoad, Parameter
from passes.rejection import Reason, Rejection
from passes.scop.affine.invariant_loads import InvariantLoads
from passes.scop.affine.labels import Labels
from passes.scop.analysis import Analysis, Part, memoised
from passes.scop.lift.operations import KERNEL_TYPES
from passes.scop.memory import objects


def alignment(access: Instruction, type_: str) -> int:
    return min(int(access.parts.options.get("align", 1)), scalar_bytes(type_))


class Uniforms(Part):
    """A parameter is identified by the expression that defines it, not by its SSA name."""

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.parameters: dict[str, Parameter] = {}
        self.loads: dict[str, dict[Instruction, None]] = {}
        """For each parameter that is read from memory, the loads that it replaces."""
        self.readable_when: dict[str, Condition] = {}
        """For those that the program may never read, when the host can all the same."""
        self.slots = InvariantLoads(analysis)
        self.labels = Labels(analysis, self.slots)
        self._on_device = pointers.on_device(self.flow)
        self._just_read: set[Hashable] = set()
        """The slots that the program read right before the region."""
        self._by_key: dict[Hashable, Uniform] = {}

    def parameter(
        self, key: Hashable, type_: str, definition: Expr | HostLoad, label: str
    ) -> Uniform:
        if key not in self._by_key:
            stem = name = "p_" + re.sub(r"[^A-Za-z0-9]+", "_", label)[:24].strip("_")
            if name in self.parameters:
                numbered = (f"{stem}_{each}" for each in itertools.count(2))
                name = next(each for each in numbered if each not in self.parameters)
            self.parameters[name] = Parameter(name, type_, definition, label)
            self._by_key[key] = Uniform(type_, (), name)
        return self._by_key[key]

    def computed(self, definition: Expr, label: str) -> Uniform:
        return self.parameter(
            (definition.type, _key(definition)), definition.type, definition, label
        )

    @memoised
    def of(self, value: Value) -> Uniform | Constant | None:
        if value.text in ("undef", "poison") and value.type in KERNEL_TYPES:
            return expr.constant(value.type, 0)
        if value.is_number:
            return Constant(value.type, (), value.text)
        instruction = self.analysis.inside(value)
        if instruction is None:
            return self._read_before(value) or self.computed(
                Outside(value.type, (), value.text), self.labels.of(value)
            )
        if instruction.opcode == "load":
            return self._load(instruction)
        definition = self._define(instruction)
        if definition is None or isinstance(definition, Uniform | Constant):
            return definition
        return self.computed(definition, self.labels.of(value))

    def _define(self, instruction: Instruction) -> Expr | None:
        operations = self.analysis.operations
        values = (instruction.result, *operations.inputs(instruction))
        if any(each.type.startswith("<") for each in values):
            return None
        if instruction.opcode == "phi":
            return self._join(instruction)
        if instruction.opcode == "getelementptr":
            address = self.analysis.integers.of(instruction.result)
            if address is None or address.base is None or not address.poly.is_invariant:
                return None
            self.analysis.assume(self.analysis.block(instruction), address.needs)
            return address.expression("ptr")
        if operations.is_pure(instruction) and all(map(self.of, operations.inputs(instruction))):
            return operations.build(instruction, self._known)
        return None

    def _known(self, value: Value) -> Expr:
        result = self.of(value)
        assert result is not None
        return result

    def _join(self, phi: Instruction) -> Expr | None:
        block = self.analysis.block(phi)
        if reloads := self.slots.reloads(phi):
            first, *others = (self.of(each.result) for each in reloads)
            if first and all(each is first for each in others):
                return first
        if self.analysis.induction.loop_of(phi) or not all(map(self.of, phi.operands)):
            return None
        arms = self.analysis.control.affine_arms(block)
        if arms is None or not all(condition.is_invariant for _, condition in arms[:-1]):
            return None
        return expr.first_of(
            [(expr.test(when), self._known(phi.incoming[source.label])) for source, when in arms]
        )

    def _read_before(self, value: Value) -> Uniform | None:
        load = self.flow.definitions.get(value.text)
        is_slot = load is not None and load.opcode == "load" and self.slots.is_reloaded(load)
        return self._load(load) if load and is_slot else None

    def _load(self, load: Instruction) -> Uniform | None:
        type_, block = load.parts.type, self.analysis.block(load)
        if not self.analysis.options.invariant_load_hoisting or load in self.region.tables:
            return None
        if block in self.region.blocks and self.slots.may_be_stored_to(load):
            return None
        address = self.analysis.integers.at(load.operands[0], block)
        if address is None or address.base is None or not address.poly.is_invariant:
            return None
        if self.is_on_device(address.base):
            return None
        if self.analysis.rows.is_origin(address.base):
            return None
        key = ("load", address.base, address.poly, type_)
        definition = HostLoad(address.base, address.poly, alignment(load, type_))
        if block not in self.region.blocks:
            self._just_read.add(key)
        is_known = key in self._by_key or self.is_always_readable(definition, type_)
        is_present = None
        if not is_known and (
            self.analysis.control.predicate(block) or self.region.may_be_cut_off(block)
        ):
            is_present = self._is_present(load, definition)
            if is_present is None:
                return None
        self.analysis.assume(block, address.needs)
        result = self.parameter(key, type_, definition, self.labels.of(load.result))
        if is_present is not None:
            self.readable_when[result.text] = is_present
        self.loads.setdefault(result.text, {})[load] = None
        return result

    def _is_present(self, load: Instruction, slot: HostLoad) -> Condition | None:
        """An argument that is an array descriptor is all there, unless it is null."""
        base, tags = (
            self.parameters[slot.base],
            metadata.operands(self.region.module, load, "!tbaa"),
        )
        if not (tags and '"descriptor member"' in tags[0]) or slot.offset.constant is None:
            return None
        if not isinstance(base.definition, Outside):
            return None
        if base.definition.text not in self.flow.function.arguments:
            return None
        ends = (Uniform("ptr", (), slot.base), Constant("ptr", (), "null"))
        return param(self.computed(Op("i1", ends, "icmp", "ne"), "present").text) < 0

    def is_on_device(self, base: str) -> bool:
        """Whether a base pointer leads into device memory."""
        sources = self._sources(base) if self._on_device else set()
        if sources.isdisjoint(self._on_device):
            return False
        if not sources <= pointers.certain(self.flow, self._on_device):
            problem = "a pointer that may lead to a host array or to a device array"
            raise Rejection(Reason.UnsupportedInstruction, None, problem)
        return True

    def _sources(self, pointer: str) -> set[str]:
        """The values before the region that a pointer parameter is computed from."""
        definition = self.parameters[pointer].definition
        if isinstance(definition, HostLoad):
            return {pointer}
        nodes = [each for each in expr.walk(definition) if each.type == "ptr"]
        inner = (self._sources(each.text) for each in nodes if isinstance(each, Uniform))
        return {each.text for each in nodes if isinstance(each, Outside)}.union(*inner)

    def is_always_readable(self, load: HostLoad, type_: str) -> bool:
        if ("load", load.base, load.offset, type_) in self._just_read:
            return True
        definition = self.parameters[load.base].definition
        size = objects.fixed_size(self.analysis, load.base) or 0
        if isinstance(definition, Outside):
            words = self.flow.function.arguments.get(definition.text, [])
            if "dereferenceable" in words:
                size = int(words[words.index("dereferenceable") + 1][1:-1])
        offset = load.offset.constant
        return offset is not None and 0 <= offset <= size - scalar_bytes(type_)


def _key(node: Expr) -> Hashable:
    own: tuple[str | Condition, ...]
    if isinstance(node, Op):
        own = (node.opcode, node.detail)
    elif node.operands:
        own = ("choice",)
    else:
        own = (repr(node),)
    return (node.type, *own, *map(_key, node.operands))
