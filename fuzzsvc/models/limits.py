"""Stated limits on one model."""

from fuzzsvc.models.errors import InvalidModel

MIB = 2**20
MAX_OPS = 20_000  # At any depth, without the weights.
MAX_NESTING = 16
MAX_GRAPH_BYTES = 64 * MIB
MAX_MODEL_BYTES = 1024 * MIB  # The graph and the weights.
MAX_INPUT_BYTES = 256 * MIB  # Over all runs.
MAX_RUNS = 16
MAX_FILES = 10_000  # In a folder or an archive.


def require_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InvalidModel(
            f"{what}: {-(-size // MIB):,} MiB is over the limit of {limit // MIB:,} MiB"
        )
