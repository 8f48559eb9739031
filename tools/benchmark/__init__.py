"""The benchmark: `python -m tools.benchmark --help`. docs/performance.md has its figures.

It runs the programs in `programs/` in copy mode, with `-O3 -march=x86-64-v3
-polly-acc-mincompute=0`, on seeded random data. Each program and each library has a process of its
own. They compile, take the CPU's time and warm up side by side, and then use the GPU one at a time.
A library that is not installed is left out. `python -m tools.benchmark.chart FILE.json FILE.svg`
draws saved figures again, with matplotlib. The columns are:

- result: whether every call launched kernels and left the untransformed program's bits.
- device ms, region ms: the runtime's `device_ms`, and the whole call with allocation and copies.
- library ms: the fastest library on the mathematics in `formulas.py`, as wall time over calls that
  are queued back to back. JAX compiles its formula, and CuPy and PyTorch run eagerly.
- floor ms: the longer of the arithmetic at the rate of the libraries' best 4096³ product, and of
  moving each array once at their best bandwidth. Both rates are measured in the same run.
- CPU ms: one call of the untransformed program while the other cores are busy, as a rough guide.
- compile s, compile MB: the CPU time and peak memory of one `opt-py` process.

To add a program, write `programs/NAME.c`, describe its arguments in `programs.toml`, and give its
formula in `formulas.py`. The tests check it on the emulator, and the formula against it.

`applications` times six programs that are written as simulation codes are: the plain builds side by
side, and then each offloaded one twice, first with the driver's kernel cache empty. Fortran gets
`-ffp-contract=off`, so that its bits can be compared. A row fails if the output differs or no
kernel ran. `whole`, `frontends`, `small` and `runtime` measure what their own docstrings say.
"""
