"""What a loop has counted since its last report."""

from collections import Counter


class Tally(Counter[tuple[str, ...]]):
    """Its keys are those of `events.Progress`."""

    def count(self, target: str, name: str, programs: int = 1) -> None:
        """For the job and for the target."""
        self["counts", name] += programs
        self["targets", target, name] += programs
