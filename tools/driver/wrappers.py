"""Lets `flang-py` stand behind an `mpifort` that was made for gfortran."""

from __future__ import annotations

import os
import re

_SIGNS = ("MPICH_FC", "MPICH_RECURSION_CHECK")
"""The user sets the first variable to choose a compiler, and MPICH's script exports the second."""
_GFORTRAN_FLAGS = re.compile(
    r"-f(allow-(invalid-boz|argument-mismatch)|(file|debug)-prefix-map=.*|exceptions"
    r"|stack-protector(-\w+)?|stack-clash-protection|cf-protection(=\w+)?)"
)
"""MPICH's script repeats the flags that MPICH was built with, and flang refuses these."""


def for_flang(arguments: list[str]) -> list[str]:
    """Returns the arguments without gfortran's flags, if MPICH's script may have added them."""
    if not any(each in os.environ for each in _SIGNS):
        return arguments
    return [each for each in arguments if not _GFORTRAN_FLAGS.fullmatch(each)]
