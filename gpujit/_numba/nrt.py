"""Lets data stay on the device across the calls of Numba's memory manager.

Counting a reference touches no array, and the runtime is told when the last one goes.
"""

from __future__ import annotations

from passes.ir import syntax
from passes.ir.analysis import library
from passes.ir.module import Module

COUNTING = ("NRT_incref", "NRT_decref")
DATA = "@NRT_MemInfo_data_fast"
"""It is kept as a call for the analysis, which then knows its result by the array's name."""
_DESTROY = "@NRT_MemInfo_call_dtor"
_ANNOUNCED = "@polly.destroy"
_ANNOUNCE = f"""\
define internal void {_ANNOUNCED}(ptr %owner) nounwind {{
  %fields = load {{ i64, ptr, ptr, ptr, i64 }}, ptr %owner
  %destructor = extractvalue {{ i64, ptr, ptr, ptr, i64 }} %fields, 1
  %data = extractvalue {{ i64, ptr, ptr, ptr, i64 }} %fields, 3
  %size = extractvalue {{ i64, ptr, ptr, ptr, i64 }} %fields, 4
  %is_plain = icmp eq ptr %destructor, null
  %bytes = select i1 %is_plain, i64 %size, i64 -1
  call void @polly_privateForget(ptr %data, i64 %bytes)
  call void {_DESTROY}(ptr %owner)
  ret void
}}
declare void @polly_privateForget(ptr, i64)"""
"""A destructor may free other arrays, as a list's does, so everything comes back before one."""


def describe(module: Module) -> None:
    """States that these functions touch no array. `announce_frees` has to make that true."""
    for symbol in (*(f"@{name}" for name in COUNTING), DATA):
        if function := module.functions.get(symbol):
            old = module.attributes(function.header)
            module.set_attributes(function, f'{old} noinline "{library.SIGNATURE}"="-"')


def announce_frees(module: Module) -> None:
    """All of the module's functions must then be internal, or the JIT may bind to other copies."""
    if release := module.functions.get("@NRT_decref"):
        release.edit(lambda body: body.replace(f"{_DESTROY}(", f"{_ANNOUNCED}("))
        assert _ANNOUNCED in syntax.callees_in(release.body)
        module.append(_ANNOUNCE)
