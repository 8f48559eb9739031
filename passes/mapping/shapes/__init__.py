"""Kernel shapes. Each is a function from a task to the host's nodes that launch it, or to None.

A shape is chosen from domains, accesses and dependences alone, and keeps the statements' bodies.
One that suits only some sizes tests them at run time, and falls back on `general`.

- `sparse` takes loops over compressed rows. A block loads its rows' entries coalesced, and a
  thread for each row takes them in order.
- `contraction` takes accumulations over shared indices, with any operators. It has tiles in shared
  memory filled by `cp.async`, cells in registers, and tensor cores for doubles and for bytes. It
  also takes one whose results a loop consumes at once, as in a search for the nearest centre.
  Operands that are hard to fetch are packed first.
- `terms` takes sums of costly terms at few points. All threads compute terms, and one for each
  point adds them in order.
- `staged` takes matrix-vector loops and sweeps along rows. A block reads and writes coalesced for
  the few threads that run the loop, whose divisions overlap. `staged_nest` does the same for a few
  points that each fold a whole nest.
- `jammed` takes loops whose neighbouring points share reads, and gives a thread up to 16 points.
- `sums` takes a long floating-point sum into one cell, and applies summaries of tiles in order.
- `general` takes anything, with a thread for each point or short strip. It streams through the
  planes of a 3-D stencil.
- `rows` takes neighbouring kernels that reduce and update the same rows, as a softmax does, and
  runs them on rows in shared memory.
- `streaming` takes a time step of 3-D sweeps, or of more 2-D fields than `stencil` has room for,
  and moves them through the planes together.
- `closure` takes a host loop in the manner of Floyd and Warshall, 32 steps at a time.
- `stencil` takes a host loop of 1-D or 2-D sweeps, and runs several steps on overlapping tiles.
- `blockwise` takes a panel, or a tile of a wavefront or of a programme over intervals, which one
  block steps in shared memory.
- `persistent` takes a host loop of short phases, as one cooperative kernel with grid barriers.

In `mapping/kernel/`, `Grid` cuts the points into blocks, `program` gives one thread's loops,
`Stages` finds a main loop and pipelines it, and `Tile` stages an access. A shape adds a `Variant`
for each of `TARGET.variants()` that needs other code. One for a whole host loop is called from
`_Mapper._loop` in `mapping/host/launches.py`. The emulator and the plan check know only the loop
tree, so they cover a new shape as it is. A new kind of node needs a case in
`codegen/targets/nvptx.py`, `codegen/targets/twin.py` and `check/machine.py`.
"""
