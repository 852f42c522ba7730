"""Where a fault is, what it needs and what cures it. It is stored as JSON, and has no English."""

from enum import IntEnum
from typing import Literal, NamedTuple

from pydantic import BaseModel

from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.oracles.costs import COST_SYMPTOMS, CostSymptom
from fuzzsvc.triage.records.conditions import Condition


class Signature(NamedTuple):
    """What stays the same while one fault shows."""

    # Heap damage may crash or hang, by chance.
    kind: Literal["wrong", "error", "crash"] | CostSymptom
    check: str = ""  # The file and line of the check that raised the error,
    message: str = ""  # or else its text, without names and numbers.
    while_loading: bool = False

    @property
    def is_shape_check(self) -> bool:
        return "/infermeta/" in self.check


class Site(BaseModel):
    """Where Paddle first goes wrong."""

    kind: Literal["pass", "kernel", "executor", "translator"]
    name: str
    source: str | None = None  # The C++ file, from the root of Paddle's repository.
    line: int | None = None  # Of a check in that file that fails.
    function: str | None = None  # The innermost of Paddle's on the stack of a crash.
    url: str | None = None  # Of the file, at the commit of the build.


class Cost(IntEnum):
    """What the user gives up."""

    PASSES = 0  # Or a setting.
    SOME_KERNELS = 1
    PRECISION = 2
    ALL_KERNELS = 3
    ONEDNN = 4
    PIPELINE = 5


class Workaround(NamedTuple):
    cost: Cost
    calls: tuple[str, ...]

    @property
    def statement(self) -> str:
        return "; ".join(self.calls)


class Culprit(BaseModel):
    """Who is to blame on one pipeline."""

    site: Site
    passes: list[str] = []  # Deleting these together cures it. They may only expose it.
    kernel: str = ""  # The one that gives the wrong result.
    signatures: list[Signature]  # On the variant's own program first, then on fresh ones.
    workarounds: list[Workaround] = []  # Each cures that program. The cheapest first.


class TriggerOp(BaseModel):
    types: list[str]  # Its own first, then the siblings that were seen to fail in its place.
    producers: list[int] = []  # The trigger's ops that feed it,
    slots: dict[int, int] = {}  # and for each, the position of the slot that it feeds.
    incidental: bool = False  # Unrelated ops fail in its place too.
    singled_out: bool = False  # The guilty pass rewrites a sibling too, and gets that right.

    @property
    def family(self) -> str:
        return family_of(self.types[0])

    def accepts(self, op_type: str) -> bool:
        """Once a sibling has failed too, so may any."""
        if self.incidental or op_type in self.types:
            return True
        return len(self.types) > 1 and family_of(op_type) == self.family


class Cause(BaseModel):
    ops: list[TriggerOp]  # Those of the minimal program.
    focus: int = 0  # The op whose kernel goes wrong, or at which the guilty pass's pattern ends.
    # No program without one of these failed, on fresh shapes and attributes either.
    conditions: list[Condition] = []
    # These only bring the site into play, as by making the pass match. They are never stated.
    preconditions: list[Condition] = []
    implied: list[Condition] = []  # No experiment could part these from the others.
    accidents: list[Condition] = []  # The minimal program needs these, but a fresh one did not.
    # Fresh programs that met the trigger, and those of them that failed.
    tried: int = 0
    failed: int = 0
    culprits: dict[str, Culprit]  # By pipeline.
    handover: bool = False  # The kernel is right alone, but not on what another hands it.
    spreads: bool = False  # It spoils ops that it is not even connected to.
    onednn_innocent: bool = False  # It also fails with oneDNN off.
    disputed: bool = False  # The two sides differ, and no third opinion says which is wrong.
    native: bool = False  # Its program fails as a Paddle 3 model.
    tested: bool = True  # Release 0.1.0 tried conditions on the minimal program alone.
    primitive: str = ""  # The kind and implementation of a slow one, as oneDNN's log has them.

    @property
    def cost(self) -> CostSymptom | None:
        """Its symptom, if its results are right and it only takes too much time or memory."""
        kind = next(iter(self.culprits.values())).signatures[0].kind
        return next((each for each in COST_SYMPTOMS if each == kind), None)

    def needs(self) -> list[Condition]:
        """All that every failing program had."""
        return [*self.conditions, *self.preconditions, *self.implied]

    @property
    def needs_legacy_model(self) -> bool:
        """As far as is known. Of a cause from release 0.1.0, only a retest can tell."""
        return self.tested and not self.native

    @property
    def site(self) -> Site:
        """PIR's, if it fails there: that is the code which Paddle 3's users run."""
        return (self.culprits.get("pir") or next(iter(self.culprits.values()))).site


def family_of(op_type: str) -> str:
    return DECLARATIONS[op_type].family if op_type in DECLARATIONS else op_type
