"""Giving freed memory back to the system."""

import ctypes
import sys


def return_memory() -> None:
    """glibc keeps what large objects held, in holes that the next ones may not fit."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
