"""Walks over a `.json` model's op, with all that its blocks hold."""

from collections.abc import Callable, Iterator
from typing import Any

from fuzzsvc.formats.pir_schema import Json

LAYER_NAME = "struct_name"


def within(op: Json) -> Iterator[Json]:
    yield op
    for region in op.get("regions", ()):
        for block in region["blocks"]:
            for inner in block["ops"]:
                yield from within(inner)


def rewritten(op: Json, number: Callable[[int], int], opened: bool = False) -> Json:
    """With other numbers for its values and no layer's name. If `opened`, no size is fixed."""

    def copy(item: Any) -> Any:
        if isinstance(item, list):
            return [copy(each) for each in item if not _names_layer(each)]
        if not isinstance(item, dict):
            return item
        if opened and item.get("#") == "0.t_dtensor":
            element, shape, *rest = item["D"]
            return item | {"D": [element, [-1] * len(shape), *rest]}
        # A block's argument has its number under `#`, and 0 is an operand that is left out.
        return {
            key: (each and number(each)) if key in "%#" and type(each) is int else copy(each)
            for key, each in item.items()
        }

    copied: Json = copy(op)
    return copied


def _names_layer(item: Any) -> bool:
    return isinstance(item, dict) and item.get("N") == LAYER_NAME
