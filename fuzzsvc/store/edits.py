"""Keeps an edit from overwriting what was changed while it was being made."""

from collections.abc import Mapping
from typing import Any

from fuzzsvc.store.errors import Conflict

Fields = Mapping[str, Any]


def rebased(edited: Fields, seen: Fields, current: Fields) -> dict[str, Any]:
    """`edited`, with the current value of each field that its author saw and left alone.

    Raises Conflict for the fields that both sides have changed, and differently.
    """
    clashes: list[str] = []
    fields = _merged(edited, seen, current, clashes)
    if clashes:
        raise Conflict(f"meanwhile {' and '.join(clashes)}, so nothing was saved")
    return fields


def _merged(edited: Fields, seen: Fields, current: Fields, clashes: list[str]) -> dict[str, Any]:
    fields = dict(edited)
    for name in filter(current.__contains__, edited.keys() & seen.keys()):
        ours, base, theirs = edited[name], seen[name], current[name]
        if isinstance(ours, dict) and isinstance(base, dict):
            fields[name] = _merged(ours, base, theirs, clashes)
        elif _same(ours, base):
            fields[name] = theirs
        elif not _same(theirs, base) and not _same(theirs, ours):
            clashes.append(f"the {name.replace('_', ' ')} became {_shown(theirs)}")
    return fields


def _same(one: Any, other: Any) -> bool:
    """Our lists are choices, whose order means nothing."""
    if isinstance(one, list) and isinstance(other, list):
        return set(map(repr, one)) == set(map(repr, other))
    return bool(one == other)


def _shown(value: Any) -> str:
    if isinstance(value, list):
        value = ", ".join(value)
    if value in (None, ""):
        return "empty"
    return f"“{value:g}”" if isinstance(value, float) else f"“{value}”"
