"""Sends the C and C++ allocation functions to the runtime."""

from __future__ import annotations

from passes.ir.module import Module
from passes.managed.edits import Edits

# The C library's name: ours, its result, and its parameters.
_C_FUNCTIONS = {
    "@malloc": ("@polly_mallocManaged", "noalias ptr", "i64"),
    "@free": ("@polly_freeManaged", "void", "ptr"),
    "@calloc": ("@polly_callocManaged", "noalias ptr", "i64, i64"),
    "@realloc": ("@polly_reallocManaged", "ptr", "ptr, i64"),
    "@reallocarray": ("@polly_reallocarrayManaged", "ptr", "ptr, i64, i64"),
    "@aligned_alloc": ("@polly_memalignManaged", "noalias ptr", "i64, i64"),
    "@memalign": ("@polly_memalignManaged", "noalias ptr", "i64, i64"),
    "@posix_memalign": ("@polly_posixMemalignManaged", "i32", "ptr, i64, i64"),
    "@malloc_usable_size": ("@polly_usableSizeManaged", "i64", "ptr"),
}
_ALIGNED, _NOTHROW = "St11align_val_t", "RKSt9nothrow_t"
_OPERATORS_NEW = [
    f"@_Zn{form}m{aligned}{nothrow}"
    for form in "wa"
    for aligned in ("", _ALIGNED)
    for nothrow in ("", _NOTHROW)
]

# Failure stays the C++ library's business: it calls the new-handler, and throws. Its operator
# delete calls free, which the runtime has taken over.
_NEW = """define internal noalias ptr {wrapper}({parameters}) uwtable {{
  %managed = call ptr @polly_newManaged(i64 %bytes, i64 {alignment}, ptr {original})
  %declined = icmp eq ptr %managed, null
  br i1 %declined, label %ordinary, label %done
ordinary:
  %memory = call ptr {original}({parameters})
  ret ptr %memory
done:
  ret ptr %managed
}}"""

_DLOPEN = """define internal ptr {wrapper}(ptr %file, i32 %mode) uwtable {{
  %library = call ptr @dlopen(ptr %file, i32 %mode)
  %failed = icmp eq ptr %library, null
  br i1 %failed, label %done, label %opened
opened:
  call void @polly_noteLibraries()
  br label %done
done:
  ret ptr %library
}}"""


def is_allocator(module: Module) -> bool:
    """Says whether a module defines one of the C library's allocation functions."""
    return any(symbol in module.functions for symbol in _C_FUNCTIONS)


def move_heap(edits: Edits) -> None:
    module = edits.module
    for original, (ours, result, parameters) in _C_FUNCTIONS.items():
        if original in module.declarations:
            edits.renamed[original] = edits.declare(result, ours, parameters)
    for original in filter(module.declarations.__contains__, _OPERATORS_NEW):
        edits.declare("ptr", "@polly_newManaged", "i64, i64, ptr")
        is_aligned = _ALIGNED in original
        listed = ["i64 %bytes"] + ["i64 %alignment"] * is_aligned
        listed += ["ptr %tag"] * (_NOTHROW in original)
        alignment = "%alignment" if is_aligned else "16"
        _wrap(edits, original, _NEW, parameters=", ".join(listed), alignment=alignment)
    if "@dlopen" in module.declarations:
        edits.declare("void", "@polly_noteLibraries", "")
        _wrap(edits, "@dlopen", _DLOPEN)


def _wrap(edits: Edits, original: str, template: str, **values: str) -> None:
    wrapper = edits.renamed[original] = edits.fresh(original[1:])
    edits.add(wrapper, template.format(wrapper=wrapper, original=original, **values))
