"""Words for what a test file raised."""

import traceback

from paddle.base import core

# Under its own name, a file called numpy.py would replace NumPy.
FILE_MODULE = "loaded_test_file"
MESSAGE_SHOWN = 300


def describe(error: BaseException) -> str:
    """One line, with the last line of the file that the error passed through."""
    while isinstance(error, BaseExceptionGroup):  # As Hypothesis wraps what it cannot repeat.
        error = error.exceptions[0]
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_globals.get("__name__") == FILE_MODULE]
    place = f" at line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())[:MESSAGE_SHOWN]}"


def needs_xpu_build(error: BaseException) -> bool:
    """XPU files ask for their device's version as they load, which only that build can tell."""
    is_missing = isinstance(error, AttributeError) and error.obj is core
    return is_missing and "xpu" in str(error).lower()
