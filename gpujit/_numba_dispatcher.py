"""Pickles from the first release name the dispatcher's class by this module."""

from ._numba.dispatcher import Dispatcher

__all__ = ["Dispatcher"]
