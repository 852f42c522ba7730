"""Whether two diagnoses have one cause."""

from fuzzsvc.triage.cause import Cause


def same_variant(first: Cause, second: Cause) -> bool:
    """The second adds nothing to the first, so it is one more occurrence."""
    return first == second


def same_cause(first: Cause, second: Cause) -> bool:
    """They belong in one finding, as its variants."""
    return same_variant(first, second)
