"""The managed-memory rewrite. It runs last, so that loop analysis sees the program's own arrays."""

from __future__ import annotations

from passes.ir import llvm
from passes.ir.module import Module
from passes.managed.edits import Edits
from passes.managed.heap import is_allocator, move_heap
from passes.managed.stack import move_stack_arrays
from passes.managed.variables import move_globals
from passes.options import Options


def rewrite(text: str, options: Options) -> str:
    """Takes and returns a module as LLVM prints it."""
    if not (options.rewrite_managed_memory or options.rewrite_allocas):
        return text
    module = Module(text)
    # Moving a variable calls malloc, so an allocator has to keep its own where they are.
    if not module.layout.suits_gpu or is_allocator(module):
        return text
    edits = Edits(module)
    if options.rewrite_allocas:
        move_stack_arrays(edits)
    if options.rewrite_managed_memory:
        move_globals(edits, ignore_linkage=options.rewrite_ignore_linkage_for_globals)
        move_heap(edits)
    edited = edits.finish()
    return str(llvm.reparse(edited)) if edits.has_changes else text
