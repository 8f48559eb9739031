"""Moves a region's host code out of its function, and leaves a test of a few instructions.

A call that is plainly too small then costs no stack frame, no registers and no call.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from llvmlite import ir

from passes.algebra.magnitudes import negative_below
from passes.algebra.poly import FALSE, Compare, Condition
from passes.codegen import types
from passes.codegen.host.guard import GuardEmitter
from passes.codegen.host.region import HostCode, detached_function
from passes.codegen.host.residence import Residence
from passes.codegen.types import I1, I8, I64, PTR, IrValue
from passes.ir import llvm, syntax
from passes.ir.blocks import with_endings
from passes.ir.instruction import Instruction
from passes.mapping.looptree import address
from passes.mapping.plan import Plan
from passes.model import expr
from passes.model.expr import Outside
from passes.model.scop import HostLoad, Scop, dependencies

_LARGEST_SMALL = 1 << 20
_LONGEST_OPTIMISED = 600
"""Optimising a guard of more lines of IR triples its compile time, and gains little."""
_ORIGINAL, _DONE, _ILLEGAL = range(3)
"""What the outlined function returns."""


def gated(
    module: ir.Module,
    plan: Plan,
    descriptor: IrValue,
    residence: Residence | None,
    team: str | None,
    code: HostCode,
    attributes: str,
) -> tuple[HostCode, str]:
    """What to splice in instead of `code`, and a function with these attributes that holds it."""
    builder = detached_function(module, descriptor)
    name, convention = f"{descriptor.name}.offload", types.rare_convention(module)
    inputs = _inputs(plan.scop, residence)
    for pointer in filter(partial(_is_variable, plan.scop), list(inputs)):
        if (shorter := _without_pointer(code, pointer)) is not None:
            code = shorter
            del inputs[pointer]
    if team and team.startswith("%"):
        inputs[team] = "i32"
    outputs = {each.original.text: each.original.type for each in plan.scop.live_outs}
    gate = _Gate(builder, plan, descriptor, None)
    weigh, original, done = map(builder.append_basic_block, ("weigh", "original", "done"))
    gate.turn_away(residence, weigh, original)

    gate.continue_in(weigh)
    arguments = {text: types.spelled(type_, text) for text, type_ in inputs.items()}
    if residence:
        # The callee gets a copy of the slot, so that LLVM can keep the slot in a register.
        slot, copy = arguments[residence.slot], types.stack_slot(builder, PTR, "residence")
        builder.store(builder.load(slot, typ=PTR), copy)
        arguments[residence.slot] = copy
    results = [types.stack_slot(builder, types.ir_type(each), "out") for each in outputs.values()]
    passed = [*arguments.values(), *results]
    callee = types.unlisted(module, ir.FunctionType(I8, [each.type for each in passed]), name)
    outcome = builder.call(callee, passed, cconv=convention)
    if residence:
        builder.store(builder.load(copy, typ=PTR), slot)
    onward = builder.switch(outcome, original)
    onward.add_case(I8(_DONE), done)
    if illegal := code.illegal and builder.append_basic_block("illegal"):
        onward.add_case(I8(_ILLEGAL), illegal)
    gate.continue_in(done)
    live_outs = {
        text: builder.load(result, typ=types.ir_type(type_))
        for (text, type_), result in zip(outputs.items(), results, strict=True)
    }
    gate.continue_in(original)
    header = f'define internal {convention} i8 @"{name}"'
    attributes += " noinline nounwind uwtable" + " optnone" * _is_left_unoptimised(code)
    outlined = _function(header, inputs, outputs, attributes, code)
    return HostCode.of(builder.function, original, done, live_outs, illegal), outlined


def _is_left_unoptimised(code: HostCode) -> bool:
    return code.blocks.count("\n") > _LONGEST_OPTIMISED and llvm.selects_safely(code.blocks)


class _Gate(GuardEmitter):
    def turn_away(self, residence: Residence | None, weigh: ir.Block, original: ir.Block) -> None:
        builder, enough = self.builder, self.plan.is_profitable
        # With data on the device even a small call is weighed, and no load may run unannounced.
        if residence:
            held = builder.load(types.spelled("ptr", residence.slot), typ=PTR)
            self.leave_unless(self._likely(builder.icmp_unsigned("==", held, PTR(None))), weigh)
        self.indices.overflow = I1(0)
        self.parameters(_needed(self.plan.scop, enough.names))
        sizes = {name: self.indices.variables[name] for name in sorted(enough.names)}
        limit = ir.GlobalVariable(builder.module, I64, f"{self.descriptor.name}.limit")
        limit.linkage, limit.initializer = "private", I64(0)
        # One comparison of all the sizes at once settles most small calls.
        bits = reduce(builder.or_, sizes.values(), I64(0))
        is_small = builder.icmp_unsigned(
            "<", bits, builder.load_atomic(limit, "monotonic", 8, typ=I64)
        )
        self.leave_unless(builder.not_(self._likely(is_small)), original)
        is_small = builder.call(self._exact_test(list(sizes), limit), list(sizes.values()))
        builder.cbranch(is_small, original, weigh)

    def _exact_test(self, names: list[str], limit: IrValue) -> IrValue:
        """A function of the sizes. Until the region is quiet it says no, and leaves the limit."""
        module, enough = self.builder.module, self.plan.is_profitable
        signature = ir.FunctionType(I1, [I64] * len(names))
        function = types.rare_function(module, signature, f"{self.descriptor.name}.is_small")
        builder = ir.IRBuilder(function.append_basic_block())
        test = GuardEmitter(builder, self.plan, self.descriptor, None)
        with builder.if_then(builder.not_(test.is_quiet())):
            builder.ret(I1(0))
        is_unset = builder.icmp_unsigned(
            "==", builder.load_atomic(limit, "monotonic", 8, typ=I64), I64(0)
        )
        if value := _limit(enough):
            with builder.if_then(is_unset):
                builder.store_atomic(I64(value), limit, "monotonic", 8)
        test.indices.variables, test.indices.overflow = (
            dict(zip(names, function.args, strict=True)),
            I1(0),
        )
        is_large = test.indices.condition(enough)
        builder.ret(builder.not_(builder.or_(is_large, test.indices.overflow)))
        return function

    def _likely(self, condition: IrValue) -> IrValue:
        return types.call(self.builder, "llvm.expect.i1", I1, [condition, I1(1)])


def _limit(enough: Condition) -> int:
    """A call is too small if all its sizes are below this, and not negative."""
    if not isinstance(enough, Compare):
        return int(enough == FALSE)
    return negative_below(enough.value, _LARGEST_SMALL)


def _is_variable(scop: Scop, name: str) -> bool:
    source = scop.region.flow.definitions.get(name)
    return source is not None and source.opcode == "alloca"


def _without_pointer(code: HostCode, pointer: str) -> HostCode | None:
    """Returns None if the code needs a pointer, as it does not for a scratch array.

    Passing that on would keep the array out of registers, and its loops from being vectorised.
    """
    copies, kept = {pointer}, []
    for line in code.blocks.split("\n"):
        if not any(each in line for each in copies) or copies.isdisjoint(syntax.locals_in(line)):
            kept.append(line)
        elif (copy := Instruction(line)).opcode in ("freeze", "ptrtoint"):
            copies.add(copy.name)
        else:
            return None
    is_unused = copies.isdisjoint(code.live_outs.values())
    return replace(code, blocks="\n".join(kept)) if is_unused else None


def _inputs(scop: Scop, residence: Residence | None) -> dict[str, str]:
    """The type of each of the function's own values that the host code names."""
    roots = [
        p.definition for p in scop.parameters.values() if not isinstance(p.definition, HostLoad)
    ]
    nodes = expr.walk(*roots, *(each.value for each in scop.live_outs))
    found = {n.text: n.type for n in nodes if isinstance(n, Outside) and n.text.startswith("%")}
    if residence:
        found |= dict.fromkeys([residence.slot, *residence.exclusive], "ptr")
    if residence and residence.traced.startswith("%"):
        found[residence.traced] = "i1"
    return found


def _needed(scop: Scop, names: frozenset[str]) -> set[str]:
    """The parameters behind some variables, and those that they are made from."""
    needed = set(names)
    for name, parameter in reversed(list(scop.parameters.items())):
        if name in needed or str(address(name)) in needed:
            needed |= {name, *dependencies(parameter)}
    return needed


def _function(
    header: str, inputs: dict[str, str], outputs: dict[str, str], attributes: str, code: HostCode
) -> str:
    """Its arguments are named like the values that they stand for. It returns what comes next."""
    places = {text: f"{code.done}.out{number}" for number, text in enumerate(outputs)}
    arguments = [f"{type_} {text}" for text, type_ in inputs.items()]
    arguments += [f"ptr {each}" for each in places.values()]
    stores = [f"  store {outputs[t]} {code.live_outs[t]}, ptr {at}" for t, at in places.items()]
    ends = {code.done: [*stores, f"  ret i8 {_DONE}"], code.original: [f"  ret i8 {_ORIGINAL}"]}
    if code.illegal:
        ends[code.illegal] = [f"  ret i8 {_ILLEGAL}"]
    opening = [f"{code.start[1:]}.allocas:", code.allocas, f"  br label {code.start}"]
    lines = [f"{header}({', '.join(arguments)}) {attributes} {{", *opening]
    return "\n".join([*lines, with_endings(code.blocks, ends), "}"])
