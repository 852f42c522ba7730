"""One decision on many findings, which spares those that are past it and can be undone."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from sqlalchemy.orm import Session

from fuzzsvc.store.database import Lock, lock, require
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.findings import curation
from fuzzsvc.store.models import Finding
from fuzzsvc.store.requests import FindingChange, Id, Ids, Request, Severity
from fuzzsvc.store.views import View

# A report, a fix or a merge says more than these states do, so it is never replaced in passing.
REPLACEABLE = ("new", "confirmed", "ignored", "regressed")
MOST_NAMED = 3


class Decision(Request):
    """Give one of `state`, `severity` and `merge`."""

    ids: Ids
    state: Literal["new", "confirmed", "ignored"] | None = None
    severity: Literal[Severity, "automatic"] | None = None
    merge: bool = Field(default=False, description="Into the oldest.")

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        if sum(map(bool, (self.state, self.severity, self.merge))) != 1:
            raise ValueError("give one of state, severity and merge")
        return self


class ChangeById(FindingChange):
    id: Id


class Decided(View):
    summary: str
    changed: list[int]
    spared: list[int] = Field(description="Reported, fixed or merged, and left so")
    undo: list[dict[str, Any]] = Field(description="The body for `POST /api/findings/changes`")


def decide(session: Session, decision: Decision, actor: str) -> Decided:
    lock(session, Lock.FINDINGS)
    findings = [require(session, Finding, id) for id in sorted(set(decision.ids))]
    spared = [finding for finding in findings if not _applies(decision, finding)]
    chosen = [finding for finding in findings if finding not in spared]
    left = f"left alone: {_named([_standing(finding) for finding in spared])}" if spared else ""
    if len(chosen) < (2 if decision.merge else 1):
        raise Conflict(left or "select at least two findings to merge")
    name: str
    value: str | int | None
    if decision.merge:
        name, value = "duplicate_of", chosen.pop(0).id
        wording = f"Merged {{}} into #{value}"
    elif decision.state:
        name, value = "state", decision.state
        wording = "Marked {} as new" if value == "new" else f"{decision.state.capitalize()} {{}}"
    else:
        name, value = "severity", None if decision.severity == "automatic" else decision.severity
        wording = f"The severity of {{}} is now {decision.severity}"
    undo = [
        {"id": finding.id, name: before, "seen": {name: value}}
        for finding in reversed(chosen)
        if (before := curation.editable(finding)[name]) != value
    ]
    for finding in chosen:
        curation.change(session, finding.id, FindingChange.model_validate({name: value}), actor)
    done = wording.format(_named([f"#{finding.id}" for finding in chosen]))
    return Decided(
        summary="; ".join(filter(None, (done, left))),
        changed=sorted(change["id"] for change in undo),
        spared=[finding.id for finding in spared],
        undo=undo,
    )


def _applies(decision: Decision, finding: Finding) -> bool:
    return finding.state in REPLACEABLE if decision.state else not finding.duplicate_of


def _standing(finding: Finding) -> str:
    if finding.duplicate_of:
        return f"#{finding.id} is merged into #{finding.duplicate_of}"
    return f"#{finding.id} is {finding.state}"


def _named(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
