"""Seeded random C programs, each run plain and offloaded. This needs clang and a checkout.

All of a program's memory is compared bit for bit, but for the sign and payload of NaNs. A fault is
a mismatch, an exception, a signal, an error from the emulator or the driver, more than 40 s of CPU
in the compiler, more than 240 s in one call, or five minutes without progress. The exit status is
then 1. The case is saved as `SEED.c` to read and `SEED.json` to run again, and unless it hung, it
is shrunk to `SEED-small`. A campaign that is stopped names the seeds that were still running. On a
GPU, managed mode always uses the `pinned` backing.

The family `nests` has random imperfect nests, up to six deep. Each other family is a file in
`sketches/`, whose first line says what it covers; a new file there is a new family. `--family`
changes the program that a seed stands for. Random twists turn a sketch into a near miss of its
kernel shape: a loop becomes triangular, strided, reversed or of another type, a cell is transposed,
shifted or moved to another array, or a statement gains a guard or a neighbour. These vary too:

- Types: `float`, `double`, `_Bool` and integers of 8 to 64 bits; within expressions also
  `_Float16`, `long double`, `__int128` and `_BitInt`.
- Arrays: flat, of rows, in structures or global; with tight, padded or constant row lengths.
- clang: `-O0`, unoptimised `-O1`, and `-O2` without vectorising or unrolling; with and without
  `-march=x86-64-v3`, `-fno-math-errno`, `-ffp-contract=fast` and `-g`.
- Options: both modes; shared memory, registers and load hoisting off; the cost model on; one CUDA
  target or all; and for a quarter, `-polly-codegen-verify` and optimised host code.
- The emulator: architectures 75, 80 and 90, and for each call the thread order and the alignment.
- Twelve calls: sizes around tile edges, small, empty and negative sizes, and overlapping arrays.
- Data: random, many ties, signed zeros, NaNs and infinities, integers of full width, edge values.

`vetting.py` drops undefined calls, and makes those of more than a million accesses smaller. In copy
mode one end of each array touches an inaccessible page, and arrays that are only read are in
read-only pages. No program uses libdevice or `-ffast-math`, since those may change bits. Under
`-ffp-contract=fast` the reference is the offloaded module on its original loops.

`split.py` tests the link. It spreads a program over objects, archives and a shared library, and
compares what the two builds print on the emulator. It varies the functions (strong, weak, replaced,
shadowed, or behind a pointer), the objects (ours, plain, damaged, stripped, without IR), the
arrays' storage, the flags and the linker, and keeps the folder of a failing program.

`test/fuzz` runs a small fixed set. It also plants a dropped overlap check, a dropped dependence and
a copy that is one byte short, and asserts that each is caught.
"""
