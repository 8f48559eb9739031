"""The functions of MPI whose arguments say which memory they touch.

How many bytes a datatype has, and which buffer a request stands for, is known only at run time. So
the compiler hands the runtime a signature, whose letters GPUJIT.h explains at `PollyMpiCall`.
"""

from __future__ import annotations

from dataclasses import dataclass

from passes.ir import syntax
from passes.ir.analysis.habits import Habits
from passes.ir.instruction import Instruction
from passes.ir.module import Module

_SENDS = ("Send", "Ssend", "Rsend", "Bsend")
_COLLECTIVES = {
    "Barrier": "c",
    "Bcast": "bntpc",
    "Reduce": "rWntopc",
    **dict.fromkeys(["Allreduce", "Scan", "Exscan"], "rwntoc"),
    "Gather": "rntWNtpc",
    "Gatherv": "rntWvdtpc",
    "Scatter": "RNtwntpc",
    "Scatterv": "Rvdtwntpc",
    "Allgather": "rntwNtc",
    "Allgatherv": "rntwvdtc",
    "Alltoall": "rNtwNtc",
    "Alltoallv": "rvdtwvdtc",
}
_STARTABLE = dict.fromkeys(_SENDS, "rnt--c") | _COLLECTIVES
"""The non-blocking form of each takes a request after the same arguments."""

_SIGNATURES = {
    **_STARTABLE,
    **{f"I{name.lower()}": f"{signature}q" for name, signature in _STARTABLE.items()},
    "Recv": "wnt--cs",
    "Irecv": "wnt--cq",
    "Sendrecv": "rnt--wnt--cs",
    "Sendrecv_replace": "wnt----cs",
    "Wait": "Qs",
    "Waitall": "nQS",
    "Waitany": "nQis",
    "Waitsome": "nQiIS",
    "Test": "Qis",
    "Testall": "nQiS",
    "Testany": "nQiis",
    "Testsome": "nQiIS",
    "Probe": "--cs",
    "Iprobe": "--cis",
    "Get_count": "s-i",
    "Type_size": "-i",
    "Comm_rank": "ci",
    "Comm_size": "ci",
    "Cart_shift": "c--ii",
    "Cart_coords": "c-nI",
}
_IN_C = {f"@MPI_{name}": signature for name, signature in _SIGNATURES.items()}
_IN_FORTRAN = {
    f"@mpi_{name.lower()}{suffix}": f"{signature}e"
    for name, signature in _SIGNATURES.items()
    for suffix in ("_", "_f08_")
}
"""The `_f08ts_` functions take descriptors, and are not among these."""

_C_TYPES = dict.fromkeys("nNp", ("i32",)) | dict.fromkeys("-toc", ("i32", "ptr"))
"""All other arguments are pointers. A handle is an integer in MPICH, and a pointer in Open MPI."""
_SHARING = ("@mmap", "@mmap64", "@shmat", "@shm_open")
"""With these, any message may tell another process that an array is ready."""


@dataclass(frozen=True)
class MpiCall:
    signature: str
    is_fortran: bool

    @property
    def starts_request(self) -> bool:
        return "q" in self.signature

    @property
    def has_requests(self) -> bool:
        return self.starts_request or "Q" in self.signature

    @property
    def is_barrier(self) -> bool:
        return self.signature.removesuffix("e") == _COLLECTIVES["Barrier"]


def is_of_mpi(symbol: str) -> bool:
    """Says whether a name is reserved for MPI, whether or not its function is a known one."""
    return symbol.lower().startswith(("@mpi_", "@pmpi_", "@mpix_"))


class Mpi:
    """One module's calls of MPI. A function that the module defines is not MPI's."""

    def __init__(self, module: Module, elsewhere: Habits | None = None) -> None:
        self._module, elsewhere = module, elsewhere or Habits()
        declared = module.declarations
        self.shares_memory = elsewhere.shares_memory or not declared.keys().isdisjoint(_SHARING)
        self._known = {
            symbol: MpiCall(signature, table is _IN_FORTRAN)
            for table in (_IN_C, _IN_FORTRAN)
            for symbol, signature in table.items()
            if symbol in declared and not self.shares_memory
        }
        self.starts_requests = elsewhere.starts_requests or any(
            each.starts_request for each in self._known.values()
        )

    def call(self, call: Instruction) -> MpiCall | None:
        """Returns None unless the instruction calls a known function with fitting arguments."""
        found = self._known.get(call.parts.detail) if call.opcode in ("call", "invoke") else None
        if found is None or len(call.operands) != len(found.signature):
            return None
        types = {} if found.is_fortran else _C_TYPES
        pairs = zip(found.signature, call.operands, strict=True)
        fits = all(each.type in types.get(letter, ("ptr",)) for letter, each in pairs)
        is_plain = not any(word in call.text for word in ("musttail ", "...)", " byval("))
        result = "void" if found.is_fortran else "i32"
        return found if fits and is_plain and call.parts.type == result else None

    def callers(self) -> set[str]:
        """The module's functions that call a known one, directly or through each other."""
        functions = self._module.functions if self._known else {}
        callees = {symbol: set(syntax.callees_in(each.body)) for symbol, each in functions.items()}
        found = set(self._known)
        while more := {s for s in callees.keys() - found if not found.isdisjoint(callees[s])}:
            found |= more
        return found - self._known.keys()
