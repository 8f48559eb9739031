"""Keeps arrays on the device between regions, until the host may look at them.

`placement.py` finds the functions in which data can last from one region to another. Each gets a
variable, the residence, which is null while nothing is on the device. A helper's code moves to an
internal function, `NAME.resident`, which takes its caller's residence, and `NAME` remains as a
wrapper. In a shared library, each call first checks that no other library has replaced `NAME`.

Before each instruction that may touch memory (`effects.py`), the function tests the residence, and
unless it is null calls `polly_shareWithHost` with the range. A loop without regions is announced
once, beforehand, so its code is unchanged. Where no range is known, a points-to analysis sorts the
arrays into classes (`labels.py`), and the call names the classes.

The runtime goes by addresses, so swapped and overlapping pointers need no analysis. For each byte
it knows which side has the current value (`gpujit/runtime/residency/coherence.c`). After many small
accesses to one array it brings all of it back, and after very many calls without a region it ends
the residence.

A call of MPI hands its arguments to the runtime, which asks the loaded library for the sizes
(`messages.c`). A region may copy the buffer of a pending receive to the device with the rest of its
array. Only changed cells are ever copied back, so the message is safe, and the wait drops the stale
copy (`requests.c`). What other code does with MPI is read from its dynamic symbols (`mpi_users.c`).
"""
