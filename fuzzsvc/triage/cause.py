"""The part of a diagnosis that tells one cause from another."""

from pydantic import BaseModel


class TriggerOp(BaseModel):
    """One op of a minimal program."""

    types: list[str]  # Its type first, then the siblings that fail in its place.
    conditions: list[str] = []  # What cannot change about it without curing the failure.
    implied: list[str] = []  # What cannot be taken away without also taking one of those.
    producers: list[int] = []  # The trigger's ops that feed it.
    incidental: bool = False  # It still fails with a harmless op in this place.

    def accepts(self, op_type: str) -> bool:
        return self.incidental or op_type in self.types


class Culprit(BaseModel):
    """Who is to blame on one pipeline."""

    cure: list[str] = []  # A smallest set of passes whose deletion cures it. None: a kernel.
    signature: str = ""  # The symptom, with the gist of its error.
    while_loading: bool = False  # It fails in the passes, before any kernel runs.


class Cause(BaseModel):
    ops: list[TriggerOp]
    conditions: list[str] = []  # On the program as a whole: runs, threads, precision, settings.
    culprits: dict[str, Culprit]  # By pipeline.
    onednn_innocent: bool = False
