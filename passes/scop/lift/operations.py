"""Which instructions and calls a region may contain, and the expression for each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from passes.ir import intrinsics, llvm, syntax
from passes.ir.analysis import blockers, hints, library, linkage
from passes.ir.analysis.hints import Hint
from passes.ir.analysis.math_functions import EXACT_FUNCTIONS, LIBRARY_FUNCTIONS
from passes.ir.canonicalise.pairs import PAIR
from passes.ir.instruction import BINARY, CASTS, Instruction
from passes.ir.intrinsics import memory_intrinsic
from passes.ir.read.demangle import called_name
from passes.ir.syntax import Value
from passes.model import complexes
from passes.model.arithmetic import Arithmetic
from passes.model.expr import Constant, Expr, Op
from passes.model.region import Region
from passes.rejection import Reason, Rejection
from passes.scop.lift import expansions

KERNEL_TYPES = frozenset(["i1", "i8", "i16", "i32", "i64", "float", "double", "ptr"])

_EXACT_IN_LIBM = (
    {
        name: (name, 1)
        for name in ["fabs", "sqrt", "floor", "ceil", "trunc", "rint", "nearbyint", "round"]
    }
    | {"copysign": ("copysign", 2), "fma": ("fma", 3)}
    | {"fmin": ("minnum", 2), "fmax": ("maxnum", 2)}
)
_ROUNDINGS = {"lround": "round", "llround": "round", "lrint": "rint", "llrint": "rint"}
_SATURATING = ("fptosi.sat", "fptoui.sat")
_SIDE_EFFECTS = frozenset(
    [
        "alloca",
        "va_arg",
        "indirectbr",
        "callbr",
        "landingpad",
        "catchswitch",
        "catchpad",
        "cleanuppad",
        "resume",
        "ret",
    ]
)
_MOVE = "move the call out of the loop"
_REORDER = frozenset(["reassoc", "fast"])
_HINTED = {Hint.USUAL: slice(3), Hint.UNLESS: slice(1, 2), Hint.SHORTCUT: slice(1)}
"""The operands that the result of each kind of hint depends on."""


def unsupported(instruction: Instruction) -> Rejection:
    what = f"an LLVM '{instruction.opcode}' instruction, which cannot run on the GPU"
    if instruction.opcode == "alloca" or "@llvm.stack" in instruction.text:
        what = "an array of run-time size; declare it before the loop"
    elif instruction.opcode in ("call", "callbr"):
        what = "inline assembly"
    return Rejection(Reason.UnsupportedInstruction, instruction, what)


@dataclass(frozen=True)
class Fusion:
    """`(-)left * right + (-)addend`: an addition and its multiplication, both marked `contract`."""

    left: Value
    right: Value
    addend: Value
    negates_product: bool
    negates_addend: bool


class Operations:
    def __init__(self, region: Region, *, fastmath: bool) -> None:
        self._region = region
        self._fastmath = fastmath
        self._attributes = region.module.attributes(region.flow.function.header)

    @cached_property
    def host_fuses(self) -> bool:
        """Whether the host function's target turns `llvm.fmuladd` into one instruction."""
        triple = self._region.module.target.get("triple", "")
        return llvm.fuses_multiply_add(triple, self._attributes)

    @cached_property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic.of(self._region, fastmath=self._fastmath)

    def check(self, instruction: Instruction) -> None:
        """Rejects an instruction whose effects the model cannot express."""
        opcode = instruction.opcode
        if opcode in ("atomicrmw", "cmpxchg", "fence") or (
            opcode in ("load", "store") and instruction.parts.flags & {"volatile", "atomic"}
        ):
            is_volatile = "volatile" in instruction.parts.flags
            what = "a volatile access" if is_volatile else "an atomic operation"
            raise Rejection(Reason.VolatileOrAtomic, instruction, what)
        if opcode in _SIDE_EFFECTS:
            raise unsupported(instruction)
        if opcode in ("load", "store"):
            accessed = instruction.operands[0] if opcode == "store" else instruction.result
            if syntax.is_vector(accessed.type):
                raise Rejection(Reason.Vectorised, instruction)
        if opcode in ("call", "invoke"):
            self._check_call(instruction)

    def _check_call(self, call: Instruction) -> None:
        callee = call.parts.detail
        if memory_intrinsic(call):
            if call.operands[3].text != "false":
                raise Rejection(Reason.VolatileOrAtomic, call, "a volatile access")
        elif call.opcode == "invoke" or not (
            intrinsics.has_no_effect(callee)
            or hints.hint(call)
            or intrinsics.checked_operation(callee)
            or self.function(call)
            or self._complex(call)
        ):
            if callee.startswith("@llvm.stack") or callee == "asm":
                raise unsupported(call)
            types = {each.type for each in (call.result, *call.operands)} - {PAIR}
            if any(map(syntax.is_vector, types)):
                raise Rejection(Reason.Vectorised, call)
            raise Rejection(Reason.UnknownCall, call, self._describe(call))

    def _describe(self, call: Instruction) -> str:
        callee, module, flow = call.parts.detail, self._region.module, self._region.flow
        if not callee.startswith("@"):
            return "a function through a pointer; call it by name, so that it can be inlined"
        name = called_name(module, callee)
        if function := module.functions.get(callee):
            if blockers.STANDS_IN in module.attributes(function.header):
                return "an OpenMP parallel region, whose loops are offloaded one by one"
            blocker = blockers.callee(module, flow, call).blocker
            loop = flow.loop_of.get(flow.block_of[call])
            if not blocker and loop and blockers.drives_many_nests(module, loop):
                return f"{name} among many helpers with loops, which are offloaded one by one"
            blocker = blocker or blockers.Blocker(callee, "the calls nest too deeply")
            if name.startswith("'std::") and not blocker.why:
                return f"{name}, which cannot run on the GPU; {_MOVE}"
            if blocker.symbol != callee:
                name += f", which calls {called_name(module, blocker.symbol)}"
            why = f"was not inlined: {blocker.why}" if blocker.why else "cannot run on the GPU"
            return f"{name}, which {why}"
        if callee in ("@__divsc3", "@__divdc3"):
            return "a library for a complex division; -fcx-limited-range does without it"
        if callee.startswith("@llvm."):
            return f"{name}, which has no GPU version"
        own = ", or define the function in this file so that it can be inlined"
        return (
            f"{name}, which cannot run on the GPU; {_MOVE}{own * (not library.is_standard(call))}"
        )

    def function(self, call: Instruction) -> str | None:
        """Our name for the pure function that a call computes."""
        callee, type_ = call.parts.detail, call.parts.type
        if name := intrinsics.numeric_function(callee):
            known = name in EXACT_FUNCTIONS or name in LIBRARY_FUNCTIONS
            if name in ("powi", "is.fpclass"):
                is_plain = call.operands[0].type in ("float", "double")
                return name if is_plain and call.operands[1].integer is not None else None
            if name in _SATURATING:
                return name if call.operands[0].type in ("float", "double") else None
            is_expanded = name in ("fmuladd", "expect", "scmp", "ucmp") or name in _ROUNDINGS
            return name if known or is_expanded else None
        if not linkage.calls_libm(self._region.module, call):
            return None
        name, types = callee[1:], [operand.type for operand in call.operands]
        if name.removesuffix("f") in _ROUNDINGS and type_ == "i64":
            is_usual = types == ["float" if name.endswith("f") else "double"]
            return name.removesuffix("f") if is_usual else None
        if any(each != type_ for each in types):
            return None
        if (name, type_) in (("abs", "i32"), ("labs", "i64"), ("llabs", "i64")):
            return "abs" if len(call.operands) == 1 else None
        if type_ == "float" and name.endswith("f"):
            name = name[:-1]
        elif type_ != "double":
            return None
        name, count = _EXACT_IN_LIBM.get(name, (name, LIBRARY_FUNCTIONS.get(name, -1)))
        return name if count == len(call.operands) else None

    def _complex(self, call: Instruction) -> tuple[str, tuple[Value, ...]] | None:
        found = complexes.function(self._region.flow, call)
        return found if found and linkage.calls_libm(self._region.module, call) else None

    def _complex_part(self, user: Instruction) -> tuple[str, int, tuple[Value, ...]] | None:
        """For a real number that a complex function gives: its name, which part, its arguments."""
        call: Instruction | None = user
        part: int | None = 0 if user.parts.type in KERNEL_TYPES else None
        if user.opcode in ("extractvalue", "extractelement") and part == 0:
            call = self._region.flow.definitions.get(user.operands[0].text)
            is_member = user.opcode == "extractvalue"
            part = int(user.parts.detail) if is_member else user.operands[1].integer
        is_inside = call is not None and self._region.flow.block_of[call] in self._region.blocks
        found = self._complex(call) if call and is_inside else None
        return (found[0], part, found[1]) if found and part in (0, 1) else None

    def checked(self, member: Instruction) -> tuple[str, Instruction] | None:
        """For a result of `llvm.sadd.with.overflow` or its kin, `sadd` and the call."""
        if member.opcode != "extractvalue":
            return None
        call = self._region.flow.definitions.get(member.operands[0].text)
        operation = (
            intrinsics.checked_operation(call.parts.detail)
            if call and call.opcode == "call"
            else None
        )
        return (operation, call) if call and operation else None

    def is_pure(self, instruction: Instruction) -> bool:
        """Whether `build` has an expression for it."""
        opcode = instruction.opcode
        if self._complex_part(instruction):
            return True
        if opcode == "call":
            return bool(hints.hint(instruction)) or self.function(instruction) is not None
        simple = opcode in ("icmp", "fcmp", "select", "fneg", "freeze")
        return simple or opcode in BINARY or opcode in CASTS or bool(self.checked(instruction))

    def is_quiet(self, instruction: Instruction) -> bool:
        """Whether it leaves memory as it is."""
        opcode = instruction.opcode
        if opcode == "load":
            return not instruction.parts.flags
        if hint := hints.hint(instruction):
            return hint is Hint.USUAL
        is_plain = opcode in ("getelementptr", "br", "phi") or opcode.startswith("#")
        return is_plain or self.is_pure(instruction)

    def may_reorder(self, instruction: Instruction) -> bool:
        return self._fastmath or bool(instruction.parts.flags & _REORDER)

    def inputs(self, instruction: Instruction) -> tuple[Value, ...]:
        if checked := self.checked(instruction):
            return checked[1].operands
        if part := self._complex_part(instruction):
            return part[2]
        if hint := hints.hint(instruction):
            return instruction.operands[_HINTED[hint]]
        fusion = self.fusion(instruction)
        return (fusion.left, fusion.right, fusion.addend) if fusion else instruction.operands

    def build(self, instruction: Instruction, operand: Callable[[Value], Expr]) -> Expr:
        opcode, parts = instruction.opcode, instruction.parts
        operands = tuple(map(operand, self.inputs(instruction)))
        reorder = self.may_reorder(instruction)
        if fusion := self.fusion(instruction):
            left, right, addend = operands
            left = Op(parts.type, (left,), "fneg") if fusion.negates_product else left
            addend = Op(parts.type, (addend,), "fneg") if fusion.negates_addend else addend
            return Op(parts.type, (left, right, addend), "call", "fma", reorder)
        if checked := self.checked(instruction):
            if parts.detail == "1":
                return expansions.overflows(checked[0], *operands)
            return Op(parts.type, operands, checked[0][1:])
        if part := self._complex_part(instruction):
            return complexes.build(part[0], part[1], operands)
        if (hint := hints.hint(instruction)) is Hint.USUAL:
            return Op(parts.type, operands, "select")
        if opcode == "freeze" or hint:
            return operands[0]
        if opcode == "frem":
            return Op(parts.type, operands, "call", "fmod")
        if opcode != "call":
            return Op(parts.type, operands, opcode, parts.detail, reorder)
        name = self.function(instruction) or ""
        if name == "pow" and "optnone" not in self._attributes.split():
            sets_errno = not parts.detail.startswith("@llvm.")
            if simpler := expansions.simplified_power(*operands, sets_errno=sets_errno):
                return simpler
        return self._call(name, parts.type, operands, reorder)

    def _call(self, name: str, type_: str, operands: tuple[Expr, ...], reorder: bool) -> Expr:
        if name == "expect":
            return operands[0]
        if name == "fmuladd" and not (self.host_fuses or self._fastmath):
            multiplied = Op(type_, operands[:2], "fmul")
            return Op(type_, (multiplied, operands[2]), "fadd", "", reorder)
        if name in _ROUNDINGS:
            return Op(type_, (Op(operands[0].type, operands, "call", _ROUNDINGS[name]),), "fptosi")
        if name in _SATURATING:
            return expansions.saturating_conversion(name.removesuffix(".sat"), type_, operands[0])
        if name in ("scmp", "ucmp"):
            return expansions.three_way(name, type_, *operands)
        exponent = operands[-1]
        if name in ("powi", "is.fpclass") and isinstance(exponent, Constant):
            expand = expansions.integer_power if name == "powi" else expansions.is_class
            return expand(operands[0], exponent)
        # A kernel gives the first of two zeros. x86 gives the one that is known to be no NaN.
        if name in ("minnum", "maxnum") and _is_never_nan(operands[1]):
            operands = operands[::-1]
        if name in ("abs", "ctlz", "cttz"):
            operands = (operands[0], Constant("i1", (), "false"))
        return Op(type_, operands, "call", "fma" if name == "fmuladd" else name, reorder)

    def fusion(self, addition: Instruction) -> Fusion | None:
        """Our one choice for `contract`, which x86 and NVPTX would make differently."""
        if addition.opcode not in ("fadd", "fsub") or not self._may_fuse(addition):
            return None
        for side in (0, 1):
            product = self._region.flow.definitions.get(addition.operands[side].text)
            if product and product.opcode == "fmul" and self._may_fuse(product):
                subtracts = addition.opcode == "fsub"
                left, right = product.operands
                addend = addition.operands[1 - side]
                return Fusion(left, right, addend, subtracts and side == 1, subtracts and side == 0)
        return None

    def rewrites(self) -> dict[str, str]:
        """The region's `contract` instructions, with that choice written out."""
        result = {}
        for each in (each for block in self._region.blocks for each in block.instructions):
            is_arithmetic = each.opcode in ("fadd", "fsub", "fmul")
            if not (is_arithmetic and "contract" in each.parts.flags and self.host_fuses):
                continue
            result[each.name] = each.text.replace(" contract ", " ", 1).split(", !")[0]
            if not self._fastmath and (fusion := self.fusion(each)):
                result[each.name] = _fused(each, fusion)
        return result

    def _may_fuse(self, instruction: Instruction) -> bool:
        allowed = bool(instruction.parts.flags & {"contract", "fast"}) and self.host_fuses
        is_inside = self._region.flow.block_of[instruction] in self._region.blocks
        return (
            is_inside
            and instruction.parts.type in ("float", "double")
            and (allowed or self._fastmath)
        )


def _is_never_nan(node: Expr) -> bool:
    return isinstance(node, Constant) or (isinstance(node, Op) and node.opcode.endswith("itofp"))


def _fused(addition: Instruction, fusion: Fusion) -> str:
    type_, operands, lines = addition.parts.type, [fusion.left, fusion.right, fusion.addend], []
    if fusion.negates_product or fusion.negates_addend:
        side = 0 if fusion.negates_product else 2
        negated = '%"polly.negated.' + addition.name[1:].strip('"') + '"'
        lines.append(f"  {negated} = fneg {operands[side]}")
        operands[side] = Value(type_, negated)
    width = 64 if type_ == "double" else 32
    call = f"call {type_} @llvm.fma.f{width}({', '.join(map(str, operands))})"
    return "\n".join([*lines, f"  {addition.name} = {call}"])
