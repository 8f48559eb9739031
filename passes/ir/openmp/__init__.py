"""Turns OpenMP's parallel regions into sequential code that can still fork. See docs/openmp.md.

The IR has only an outlined function for each region, and calls of libomp.

1. `sites.py` finds the forks, and passes by value the scalars that a region only reads.
2. `constructs.py` cuts a region into constructs, and checks that one thread can run the rest.
3. `stand_ins.py` makes two functions of each construct. One is the front end's code, for the
   threads. The other, the stand-in, is what a team of one would do (`one_thread.py`), with a
   collapsed loop as a nest again (`collapse.py`) and what the caller knows of its arguments
   (`sinking.py`).
4. All analyses read only the stand-ins, which are helpers in the same file. `passes/worksharing.py`
   lets a region take a whole loop or nothing of it.
5. After the splice, `passes/codegen/host/forks.py` puts a fork in place of each sequential loop.
"""
