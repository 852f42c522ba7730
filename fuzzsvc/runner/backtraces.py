"""Reads where Paddle failed: from the stack that a dying child prints, or from an error's text."""

from __future__ import annotations

import ctypes
import functools
import itertools
import posixpath
import re
from dataclasses import dataclass, field

HEADING = "Native stack, innermost frame first:"
HANDLER_FRAMES = 2  # The signal handler, and glibc's way back from it.
# As glibc prints it: `library(symbol+offset)[address]`. It names only a symbol that spans the
# address. Code that was generated at run time has no library.
FRAME = re.compile(
    r"^(?P<library>.*?)(?:\((?P<symbol>[\w.$]*)(?P<offset>[+-]0x[\da-f]+)\))?\[0x[\da-f]+\]$",
    re.MULTILINE,
)
PADDLE_NAMESPACES = ("paddle::", "phi::", "pir::", "common::")
OPERATOR = re.compile(r"\boperator(?:\(\)|[<>=-]+| \w+)")
BRACKETED = re.compile(r"<[^<>()]*>|\([^<>()]*\)|\[abi:\w+\]")
# The path starts wherever the wheel was built, such as `../` or `/paddle/`.
CHECK = re.compile(r"\(at (?:\S*/)?(paddle/(?:fluid|phi|pir|common|utils)/\S+):(\d+)\)")


@dataclass(frozen=True)
class Frame:
    library: str | None  # Its file's name. None for code that oneDNN generated.
    function: str | None  # Demangled. None if the library does not export it.
    offset: str = field(default="", compare=False)  # In the function, or else in the library.


@dataclass(frozen=True)
class SourceLine:
    path: str  # From the root of Paddle's repository.
    line: int


def frames(log: str) -> list[Frame]:
    """Innermost first, so the first is the one that the signal interrupted."""
    printed = list(FRAME.finditer(log.partition(HEADING)[2]))[HANDLER_FRAMES:]
    return [_frame(match, is_caller=depth > 0) for depth, match in enumerate(printed)]


def faulting_function(log: str) -> str | None:
    """The innermost of Paddle's functions that has a name, such as `phi::ConcatKernel`."""
    names = (_short_name(frame.function) for frame in frames(log) if frame.function)
    return next((name for name in names if name.startswith(PADDLE_NAMESPACES)), None)


def readable(log: str) -> str:
    """One line a frame, innermost first, down to where Python called Paddle."""
    stack = frames(log)
    outer = itertools.takewhile(lambda frame: "paddle" not in (frame.library or ""), stack[::-1])
    shown = stack[: len(stack) - len(list(outer))] or stack
    return "\n".join(f"#{depth:<2} {_describe(frame)}" for depth, frame in enumerate(shown))


def failed_check(error: str) -> SourceLine | None:
    """The first place that the error names. Later ones only passed it on."""
    for match in CHECK.finditer(error):
        if "/build/paddle/" not in match[0]:  # Generated files are not in the repository.
            return SourceLine(posixpath.normpath(match[1]), int(match[2]))
    return None


def _frame(match: re.Match[str], is_caller: bool) -> Frame:
    library = posixpath.basename(match["library"]) or None
    # A caller's address follows its call, so at a function's start it belongs to the one before.
    if is_caller and match["offset"] == "+0x0":
        return Frame(library, None)
    function = _demangle(match["symbol"]) if match["symbol"] else None
    return Frame(library, function, match["offset"] or "")


def _describe(frame: Frame) -> str:
    if frame.function:
        return f"{_short_name(frame.function)} in {frame.library}"
    return f"{frame.library}{frame.offset}" if frame.library else "generated code"


def _short_name(function: str) -> str:
    """Without return type, template arguments and parameters, which can run to pages.

    A lambda goes by the function that it is in.
    """
    # An operator's own brackets must not be paired with others.
    name, removed = OPERATOR.sub("operator", function), 1
    while removed:
        name, removed = BRACKETED.subn("", name)
    name = re.sub(r" (?:const\b|&+|\[clone .*)", "", name.partition("::{")[0]).split()[-1]
    operators: list[str] = OPERATOR.findall(function)
    if operators and name.endswith("::operator"):
        return name.removesuffix("operator") + operators[-1]
    return name


@functools.cache
def _demangle(symbol: str) -> str:
    if not symbol.startswith("_Z"):  # A C function called `f` would read as the type `float`.
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    demangle.restype = ctypes.POINTER(ctypes.c_char)
    text = demangle(symbol.encode(), None, None, None)
    if not text:
        return symbol
    function = ctypes.string_at(text).decode()
    ctypes.CDLL(None).free(text)
    return function
