"""Recognises the arrays that a free-form body only updates, as in `a[at[i]] += x`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from passes.ir.instruction import Instruction
from passes.ir.syntax import Value
from passes.model import steps
from passes.model.expr import Expr
from passes.model.freeform import OLD, Update, atomic_form
from passes.scop.freeform.addresses import Site
from passes.scop.freeform.lowering import Lowering

_MOST_OPERANDS = 4


@dataclass(frozen=True)
class Updates:
    by_store: dict[Instruction, Update]

    @property
    def commute(self) -> bool:
        """Whether all are the same kind of integer operation, which the hardware has."""
        forms = [atomic_form(each) for each in self.by_store.values()]
        kinds = {each and each[0].replace("sub", "add") for each in forms}
        return len(kinds) == 1 and None not in kinds


def updates(lowering: Lowering, sites: Sequence[Site]) -> Updates | None:
    """Takes all the accesses of one array, in order. A store without a load is an update too."""
    if len({each.type for each in sites}) > 1 or sites[0].type is None:
        return None
    found: dict[Instruction, Update] = {}
    load: Site | None = None
    for site in sites:
        if not site.is_write and load:
            return None
        if not site.is_write:
            load = site
            continue
        value = _value(lowering, load, site)
        if value is None or len(steps.locals_in(value)) > _MOST_OPERANDS + 1:
            return None
        found[site.instruction] = Update(lowering.access(site), lowering.offset(site), value)
        load = None
    return None if load else Updates(found)


def _value(lowering: Lowering, load: Site | None, store: Site) -> Expr | None:
    """Returns what is stored, in terms of the load, provided that nothing else depends on that."""
    stored, forms = store.instruction.operands[0], lowering.forms
    if load is None:
        return lowering.operand(stored)
    if load.block is not store.block or forms.offset(load) != forms.offset(store):
        return None
    between = {load.instruction.name: load.instruction}
    for each in (pending := [load.instruction]):
        for user in lowering.flow.users.get(each.name, ()):
            if user.opcode[0] == "#" or user is store.instruction or user.name in between:
                continue
            is_near = lowering.flow.block_of[user] is store.block
            if not (is_near and lowering.analysis.operations.is_pure(user)):
                return None
            between[user.name] = user
            pending.append(user)
    known: dict[str, Expr] = {load.instruction.name: steps.local(stored.type, OLD)}

    def operand(value: Value) -> Expr:
        if value.text in between and value.text not in known:
            known[value.text] = lowering.computed(between[value.text], operand)
        return known.get(value.text) or lowering.operand(value)

    return operand(stored)
