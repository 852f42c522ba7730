"""Counts in nested dictionaries, as reports show them."""

from collections.abc import Iterator, Mapping
from typing import Any

Path = tuple[str, ...]


def add(tree: dict[str, Any], counts: Mapping[Path, float]) -> None:
    """What comes to nothing is left out."""
    for path, amount in counts.items():
        _add(tree, path, amount)


def _add(tree: dict[str, Any], path: Path, amount: float) -> None:
    key, rest = path[0], path[1:]
    if rest:
        _add(tree.setdefault(key, {}), rest, amount)
    else:
        tree[key] = tree.get(key, 0) + amount
    if not tree[key]:
        del tree[key]


def flat(tree: Mapping[str, Any], prefix: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flat(value, (*prefix, key))
        else:
            yield (*prefix, key), value


def total(*trees: Mapping[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for tree in trees:
        add(result, dict(flat(tree)))
    return result
