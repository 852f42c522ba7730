"""Counts in nested dictionaries, as reports show them."""

from collections.abc import Iterator, Mapping
from typing import Any

Path = tuple[str, ...]


def add(tree: dict[str, Any], counts: Mapping[Path, float]) -> None:
    for (*branches, leaf), amount in counts.items():
        node = tree
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = node.get(leaf, 0) + amount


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
