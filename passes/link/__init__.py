"""Looks at all the files of a program together, and says how to compile some of them again.

From a call graph of all files, each file with a call that should pass the residence on gets a
`Boundary`. When it is compiled again, it exports `NAME.polly.entry` for its helpers, and calls
those of others. `passes/ir/dispatch.py` turns calls through pointers into direct ones, and
`passes/ir/loans.py` copies functions for kernels. `tools/driver/whole/` reads the objects and runs
the linker.
"""
