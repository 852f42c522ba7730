"""A model is data: only ops that compute may run, and only so many."""

from collections.abc import Iterable
from pathlib import Path

from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.models.limits import MAX_NESTING, MAX_OPS

_LINES = Path(__file__).with_name("compute_ops.txt").read_text().splitlines()
COMPUTE_OPS = frozenset(name for line in _LINES if line[0] != "#" for name in line.split())
# PIR's other dialects hold lists and blocks together.
STRUCTURE = frozenset(
    """builtin.parameter builtin.combine builtin.split builtin.slice builtin.shadow_output
    cf.yield cf.has_elements cf.stack_create cf.tuple_push cf.tuple_pop""".split()  # noqa: SIM905
)
NAMES_SHOWN = 8


def short_name(op_type: str) -> str:
    """PIR marks an op that works in place with a last underscore."""
    return op_type.removeprefix("pd_op.").removesuffix("_")


def vet_ops(op_types: Iterable[str]) -> None:
    """They are to come from every depth."""
    types = [each for each in op_types if each != "builtin.parameter"]
    if len(types) > MAX_OPS:
        raise InvalidModel(f"it has {len(types):,} ops, and the limit is {MAX_OPS:,}")
    refused = sorted(each for each in set(types) - STRUCTURE if short_name(each) not in COMPUTE_OPS)
    if refused:
        names = ", ".join(f"{each!r:.60}" for each in refused[:NAMES_SHOWN])
        raise InvalidModel(
            f"it holds {names}. Only Paddle's own ops that just compute may run: none that touches"
            " files, the network or Python, no custom op, and none for training"
        )


def vet_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise InvalidModel(f"its blocks are nested more than {MAX_NESTING} deep")
