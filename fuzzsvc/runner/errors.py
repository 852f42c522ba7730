"""Why the sandbox gave no answer. None of these says anything about a program."""

from typing import Literal

Resource = Literal["memory", "threads", "disk", "time"]


class SandboxError(Exception):
    """The sandbox itself does not work."""


class Exhausted(SandboxError):
    """A limit of ours or of the machine was met."""

    def __init__(self, resource: Resource, limit: str) -> None:
        super().__init__(f"out of {resource}: {limit}")
        self.resource = resource


class OutOfTime(Exception):
    """The job's time is up, or it was cancelled."""
