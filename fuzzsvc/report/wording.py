"""Says what a fault is, in a sentence. No code reads what is written here."""

from collections.abc import Iterable, Sequence
from typing import get_args

import numpy as np

from fuzzsvc.ir.pipelines import Reach
from fuzzsvc.ir.tensor import Array
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.oracles.values import Symptom, Verdict, distance, error_line
from fuzzsvc.report import names
from fuzzsvc.runner.logs import RAISED
from fuzzsvc.runner.sandbox import POISON
from fuzzsvc.transform.reshaping import LARGE
from fuzzsvc.triage.explain import SHAPE_KINDS, VAGUE_KINDS
from fuzzsvc.triage.records.cause import Cause, Site
from fuzzsvc.triage.records.conditions import PROGRAM, BlockKind, Condition, Kind
from fuzzsvc.triage.records.diagnosis import Diagnosis

VERBS: dict[Symptom, str] = {
    "wrong-value": "gives wrong values",
    "wrong-shape": "gives a wrong shape",
    "wrong-dtype": "gives a wrong data type",
    "error": "raises an error",
    "crash": "crashes",
    "hang": "hangs",
    "memory-growth": "takes ever more memory",
    "slow": "is much slower with oneDNN",
}
# `{}` is the attribute or operand, and `{value}` the condition's value.
CLAUSES: dict[Kind, str] = {
    "earlier": "another program ran before it",
    "other-model": "another model is loaded",
    "other-channels-last": "the channels come last in another model",
    "other-attribute": "{} is not the default in another model",
    "optimized-model": "the optimised model is saved and loaded",
    "weightless": "an optimised model without weights is saved",
    "concurrent": "predictors run at the same time",
    "clone": "a predictor is cloned",
    "release": "a predictor is released",
    "shrink": "a predictor's memory is shrunk",
    "shared-inputs": "input buffers are shared",
    "optimization-level": "the optimisation level is set",
    "predictors": "several predictors are alive",
    "fresh-thread": "a run's thread exits",
    "cache": "the oneDNN cache has a capacity",
    "memory": "memory optimisation is on",
    "math-threads": "there are several math threads",
    "instruction-set": "the instruction set is capped",
    "precision": "the precision is {value}",
    "new-shape": "an input changes shape",
    "unseen-shapes": "every call has a new shape",
    "zero-cache": "the oneDNN cache capacity is 0",
    "rerun": "the predictor runs again",
    "dynamic": "a dimension is dynamic",
    "channels-last": "the channels come last",
    "choice": "{} is {value}",
    "negative": "{} is negative",
    "unsorted": "{} is not in rising order",
    "holds": "{} holds {value}",
    "several": "{} has several entries",
    "not-default": "{} is not the default",
    "empty": "a tensor is empty",
    "trait": "{} {value}",
    "unit-trait": "{value} is 1",
    "rank": "{} has rank {value}",
    "result-rank": "the result has rank {value}",
    "unit": "a dimension is 1",
    "large": f"a dimension is over {LARGE}",
    "data-type": "{} is {value}",
    "given": "{} is given",
    "fed": "{} is fed",
    "weight": "{} is a weight",
    "side-result": "a second result is fetched",
    "shared-result": "a result is needed twice",
    "constant": "every operand is a weight",
    "shared-operand": "an operand is used twice",
    "carried": "{} is in a loop that feeds its result back",
    "repeated": "a loop repeats {}",
    "in-loop": "{} is in a while block",
    "in-branch": "{} is in an if block",
    "in-block": "{} is in an if or while block",
}
REACHES: dict[Reach, str] = {
    "default": "The public API, paddle.jit.save and an untouched Config show it.",
    "opt-in": "The public API and paddle.jit.save show it, with a setting of the Config.",
    "legacy-model": "It takes a .pdmodel: no Paddle 3 model is known to show it.",
}
RAREST_STATED = 0.01  # Some fifty architectures were counted, which can tell no finer.
UNNAMED: dict[Kind, str] = {"rank": "the input", "data-type": "the data type", "trait": ""}
SWITCHES = {"True": "set", "False": "off"}
UNWRITTEN = np.frombuffer(bytes([POISON ^ 0xFF] * 4), "float32")[0]
MAX_OPS_NAMED = 4
TITLE_LENGTH = 100  # Whole clauses are counted instead, to keep to it.
ENOUGH_FOR_ALWAYS = 5


def title(
    cause: Cause, symptom: Symptom, said: list[str] | None = None, siblings: Sequence[Cause] = ()
) -> str:
    """What the user did, what came of it, and when. A finding may say less than this variant."""
    verb = VERBS[symptom]
    if cause.disputed and symptom == "wrong-value":
        verb = "differs with oneDNN on and off"
    elif is_unconditional(cause) and not cause.cost:
        verb = f"always {verb}"
    if any(each.signatures[0].while_loading for each in cause.culprits.values()):
        verb += " while loading"
    if cause.onednn_innocent:
        verb += " on the plain CPU" if "reference" in cause.culprits else " without oneDNN too"
    subjects = list(dict.fromkeys(map(_subject, (cause, *siblings))))
    start = f"{'Each of ' * (len(subjects) > 1)}{listing(subjects)} {verb}"
    said = clauses(cause, cause.conditions) if said is None else said
    if not said and cause.cost:
        return start + " on some shapes" * (cause.failed < cause.tried)
    if not said:
        return start + " when the pass rewrites it" * bool(_pass_preconditions(cause))
    titles = [
        f"{start} when {listing(said[:count])}{_further(len(said) - count)}"
        for count in range(len(said), 0, -1)
    ]
    return next((each for each in titles if len(each) <= TITLE_LENGTH), min(titles, key=len))


def _further(count: int) -> str:
    """A title that left conditions out in silence would make a rare fault look common."""
    return f" (+{count} condition{'s' * (count > 1)})" if count else ""


def clauses(cause: Cause, conditions: Iterable[Condition]) -> list[str]:
    """Those of an op first: they say more of what the user did."""
    ordered = sorted(conditions, key=lambda each: (each.kind in VAGUE_KINDS, each.op == PROGRAM))
    return list(dict.fromkeys(clause(cause, each) for each in ordered))


def clause(cause: Cause, condition: Condition) -> str:
    subject, op = condition.subject, cause.ops[condition.op]
    if condition.kind in get_args(BlockKind):
        name = op_name(cause, op.types[0]) if len(cause.ops) > 1 else "it"
        return CLAUSES[condition.kind].format(name)
    if condition.op != PROGRAM and op.types[0] in DECLARATIONS:
        attributes = DECLARATIONS[op.types[0]].attributes.items()
        subject = next((own for own, each in attributes if each.alias == subject), subject)
    if producer := _producer_into(cause, condition):
        subject = f"the result of {op_name(cause, producer)}"
    elif cause.native and condition.op != PROGRAM:
        either = subject.split(" or ") if subject else ()
        subject = " or ".join(names.argument_name(op.types[0], each) for each in either)
    text = CLAUSES[condition.kind].format(
        subject or UNNAMED.get(condition.kind, ""),
        value=SWITCHES.get(condition.value, condition.value),
    )
    place = "" if _is_clear(cause, condition) else f" in {op_name(cause, op.types[0])}"
    return text.strip() + place


def change(cause: Cause, condition: Condition) -> str:
    """How a passing program differs."""
    return f"It is no longer true that {clause(cause, condition)}."


def _producer_into(cause: Cause, condition: Condition) -> str | None:
    """The op of the trigger that computes the operand which the condition is about."""
    op = cause.ops[condition.op]
    if condition.op == PROGRAM or op.types[0] not in DECLARATIONS:
        return None
    slots = list(DECLARATIONS[op.types[0]].input_slots)
    feeding = (each for each, slot in op.slots.items() if slots[slot] == condition.subject)
    return next((cause.ops[each].types[0] for each in feeding), None)


def op_name(cause: Cause, op_type: str) -> str:
    """As those who meet the fault know it."""
    return names.op_name(op_type) if cause.native else op_type


def op_names(cause: Cause, op_types: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(op_name(cause, each) for each in op_types))


def _is_clear(cause: Cause, condition: Condition) -> bool:
    """Whether the reader can tell, without its name, which op is meant."""
    # These hold of the tensors between the ops as much as of any one of them.
    pervasive = ("empty", "shared-result", "shared-operand", "large", "channels-last")
    if condition.op == PROGRAM or len(cause.ops) == 1 or condition.kind in pervasive:
        return True
    declared = [DECLARATIONS[op.types[0]] for op in cause.ops if op.types[0] in DECLARATIONS]
    holders = [
        each for each in declared if condition.subject in (*each.attributes, *each.input_slots)
    ]
    return len(holders) == 1


def is_unconditional(cause: Cause) -> bool:
    """Shapes that all its fresh programs happened to share may be what it needs."""
    shaped = any(each.kind in SHAPE_KINDS for each in cause.implied)
    plain = not (cause.conditions or cause.preconditions or cause.handover or shaped)
    return plain and cause.failed == cause.tried >= ENOUGH_FOR_ALWAYS


def frequency(cause: Cause) -> str:
    """How often programs that meet the trigger fail."""
    if not cause.tested:
        return "The trigger was tested on this program alone."
    if not cause.tried:
        return "No fresh program could be made to meet the trigger."
    which = "meet the trigger" if cause.conditions else "hold these ops"
    if len(cause.ops) > 1 and any(each.passes for each in cause.culprits.values()):
        which += " and that the pass rewrites"
    said = f"It failed in {cause.failed} of {cause.tried} fresh programs that {which}."
    if cause.failed == cause.tried > 1:
        said = f"It always failed: in all {cause.tried} fresh programs that {which}."
    if needed := _pass_preconditions(cause):
        said += f" The pass took up this program only while {listing(clauses(cause, needed))}."
    return said


def _pass_preconditions(cause: Cause) -> list[Condition]:
    return cause.preconditions if cause.site.kind == "pass" else []


def reach(diagnosis: Diagnosis) -> str:
    """Who can meet it."""
    if diagnosis.reach == "legacy-model" and not diagnosis.cause.tested:
        return "It has been shown only with a .pdmodel. A retest tries it as a Paddle 3 model."
    return REACHES[diagnosis.reach]


def ordinariness(share: float) -> str:
    if share < RAREST_STATED:
        return f"Fewer than 1 in {1 / RAREST_STATED:.0f} real architectures should meet it."
    if share > 0.5:
        return "Most real architectures are expected to meet it."
    return f"About 1 in {float(f'{1 / share:.1g}'):,.0f} real architectures is expected to meet it."


def site_name(site: Site) -> str:
    return {"pass": site.name, "kernel": f"the {site.name} kernel"}.get(
        site.kind, f"the {site.kind}"
    )


def source_name(site: Site) -> str:
    return ":".join(map(str, filter(None, (site.source, site.line))))


def listing(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _subject(cause: Cause) -> str:
    """Ops that only carry a quantised model's scales are left out."""
    ops = [
        op
        for op in cause.ops
        if op.types[0] not in DECLARATIONS or not DECLARATIONS[op.types[0]].quantizes
    ] or cause.ops
    first, *others = (op_name(cause, op.types[0]) for op in ops)
    if len(ops) > MAX_OPS_NAMED:
        return f"A chain of {len(ops)} ops from {first} to {others[-1]}"
    words = first
    for op, name in zip(ops[1:], others, strict=True):
        words += f" {'→' if op.producers else '+'} {name}"
    return words


def summary(
    verdict: Verdict,
    right: Array | None,
    actual: Array | None,
    allowed: Array | None,
    disputed: bool,
) -> str:
    outcome = verdict.outcome
    if verdict.symptom == "crash":
        return f"The process dies of {outcome.signal}."
    if verdict.symptom == "hang":
        return f"No answer came in {outcome.seconds:.0f} s."
    if verdict.symptom == "error":
        line = error_line(outcome.error or "")[:400]
        # PIR loses the text of oneDNN's errors, but logs who raised them.
        return (
            f"{raised[0]}."
            if "std::exception" in line and (raised := RAISED.search(outcome.log))
            else line
        )
    if right is None or actual is None or allowed is None:
        return "The number of outputs differs."
    if verdict.symptom == "wrong-shape":
        return f"The shape is {list(actual.shape)}, not {list(right.shape)}."
    if verdict.symptom == "wrong-dtype":
        return f"The data type is {actual.dtype}, not {right.dtype}."
    error = distance(actual, right)
    if unwritten := np.count_nonzero((actual == UNWRITTEN) & (error > allowed)):
        return (
            f"{unwritten} of {right.size} values are never written: they are whatever memory held."
        )
    worst = (error * (error > allowed)).argmax()
    places = f"in {(error > allowed).sum()} of {right.size} places"
    ours, theirs = f"{actual.flat[worst]:.6g}", f"{right.flat[worst]:.6g}"
    if disputed:
        return f"They differ {places}; at worst oneDNN gives {ours} and the plain CPU {theirs}."
    return f"Wrong {places}; the worst is {ours}, not {theirs}."
