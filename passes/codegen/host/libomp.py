"""The functions through which host code starts a team of OpenMP's, or asks for its size.

They call the program's own libomp, so the runtime needs none.
"""

from __future__ import annotations

from passes.ir import cloning, llvm
from passes.ir.module import Function, Module
from passes.ir.openmp import calls

CORES = "polly.openmp.cores"
"""A function from a `num_threads` clause to the number of cores that the team would keep busy."""
IN_A_TEAM = "-2"
"""Its argument in code that the threads of a team are running already."""

_DECLARATIONS = (
    "declare i32 @__kmpc_global_thread_num(ptr)",
    "declare void @__kmpc_push_num_threads(ptr, i32, i32)",
    "declare void @__kmpc_push_proc_bind(ptr, i32, i32)",
    "declare void @__kmpc_fork_call(ptr, i32, ptr, ...)",
    "declare i32 @omp_in_parallel()",
    "declare i32 @omp_get_max_threads()",
    "declare i32 @omp_get_num_threads()",
    "declare i32 @omp_get_num_procs()",
    "declare i32 @omp_get_thread_limit()",
    "declare i32 @polly_mayHaveDevice()",
    "declare i32 @llvm.smin.i32(i32, i32)",
)
_CORES = f"""\
entry:
  %by_default = call i32 @omp_get_max_threads()
  %running = call i32 @omp_get_num_threads()
  %is_default = icmp eq i32 %clause, 0
  %is_running = icmp eq i32 %clause, {IN_A_TEAM}
  %asked = select i1 %is_default, i32 %by_default, i32 %clause
  %wanted = select i1 %is_running, i32 %running, i32 %asked
  %limit = call i32 @omp_get_thread_limit()
  %processors = call i32 @omp_get_num_procs()
  %allowed = call i32 @llvm.smin.i32(i32 %wanted, i32 %limit)
  %cores = call i32 @llvm.smin.i32(i32 %allowed, i32 %processors)
  %wide = sext i32 %cores to i64
  ret i64 %wide
"""
_FORK = """\
define internal void {entry}(ptr %slot, ptr %unused, ptr %record) nounwind {processor} {{
  %thread = load i32, ptr %slot
{members}
{loads}
  call void {threaded}({arguments})
  ret void
}}
define internal void {symbol}({parameters}) noinline {processor} {{
  %record = alloca {record}
  %thread = call i32 @__kmpc_global_thread_num(ptr {place})
  switch i32 %threads, label %count [ i32 0, label %bind  i32 {outside}, label %alone ]
alone:
  call void {threaded}({arguments})
  ret void
count:
  call void @__kmpc_push_num_threads(ptr {place}, i32 %thread, i32 %threads)
  br label %bind
bind:
  switch i32 %binding, label %place [ i32 0, label %fork ]
place:
  call void @__kmpc_push_proc_bind(ptr {place}, i32 %thread, i32 %binding)
  br label %fork
fork:
{members}
{stores}
  call void (ptr, i32, ptr, ...) @__kmpc_fork_call(ptr {place}, i32 1, ptr {entry}, ptr %record)
  ret void
}}"""


def declare(module: Module) -> None:
    """Adds what the forks and the guards of a module share."""
    calls.declare_place(module)
    for each in _DECLARATIONS:
        calls.declare(module, each)
    if not module.defines(f"@{CORES}"):
        module.add_function(f"define internal i64 @{CORES}(i32 %clause) {{", _CORES)


def add_fork(module: Module, threaded: Function, types: list[str]) -> str:
    """Adds a function that runs another in a team, and returns its symbol.

    It takes arguments of these types, which it hands on, and then those of `calls.TEAM`.
    """
    symbol = cloning.derived_symbol(module, threaded.symbol, "fork")
    values = [f"{type_} %value{number}" for number, type_ in enumerate(types)]
    record, numbers = f"{{ {', '.join(types)} }}", range(len(types))
    members = (f"  %at{n} = getelementptr {record}, ptr %record, i32 0, i32 {n}" for n in numbers)
    text = _FORK.format(
        symbol=symbol,
        entry=cloning.derived_symbol(module, threaded.symbol, "entry"),
        threaded=threaded.symbol,
        processor=llvm.target_attributes(module.attributes(threaded.header)),
        parameters=", ".join([*values, "i32 %threads", "i32 %binding"]),
        arguments=", ".join(["i32 %thread", *values]),
        record=record,
        members="\n".join(members),
        loads="\n".join(f"  %value{n} = load {types[n]}, ptr %at{n}" for n in numbers),
        stores="\n".join(f"  store {values[n]}, ptr %at{n}" for n in numbers),
        place=calls.PLACE,
        outside=calls.OUTSIDE_A_REGION,
    )
    module.append(text)
    return symbol
