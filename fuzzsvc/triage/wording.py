"""Says what a fault is, in a sentence."""

import textwrap

import numpy as np

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.oracles.values import Verdict, distance, error_line
from fuzzsvc.runner.logs import RAISED
from fuzzsvc.runner.sandbox import POISON
from fuzzsvc.transform.edits import producers_of
from fuzzsvc.triage.conditions import NEEDED_ELSEWHERE, PROGRAM, Condition
from fuzzsvc.triage.diagnosis import Symptom

VERBS: dict[Symptom, str] = {
    "wrong-value": "gives wrong values",
    "wrong-shape": "gives a wrong shape",
    "wrong-dtype": "gives a wrong data type",
    "error": "raises an error",
    "crash": "crashes",
    "hang": "hangs",
}
UNWRITTEN = np.frombuffer(bytes([POISON ^ 0xFF] * 4), "float32")[0]
MAX_OPS_NAMED = 5
MAX_CLAUSES = 4  # The finding lists them all.


def title(
    program: ProgramConfig,
    symptom: Symptom,
    passes: tuple[str, ...],
    conditions: list[Condition],
    side: str,
) -> str:
    ops = _chain(program)
    what = (
        f"{' with '.join(passes)} {VERBS[symptom]} for {ops}"
        if passes
        else f"{ops} {VERBS[symptom]}"
    )
    distinct = {clause(program, each): each for each in conditions}
    conditions = list(distinct.values())[:MAX_CLAUSES]
    # Of several clauses about one op, only the last says which.
    clauses = [
        clause(
            program, each, name_op=all(other.op != each.op for other in conditions[position + 1 :])
        )
        for position, each in enumerate(conditions)
    ]
    when = f" when {listing(clauses)}" if clauses else ""
    return f"{what}{side}{when}"


def clause(program: ProgramConfig, condition: Condition, name_op: bool = True) -> str:
    if condition.op == PROGRAM:
        return condition.text
    op, text = program.ops[condition.op], condition.text
    if text == NEEDED_ELSEWHERE:
        fetched = not set(op.writes()).isdisjoint(program.outputs)
        text = f"its result is {'also fetched' if fetched else 'used twice'}"
    name, _, rest = text.partition(" ")
    for own, attribute in (
        DECLARATIONS[op.type].attributes.items() if op.type in DECLARATIONS else ()
    ):
        if attribute.alias == name:
            text = f"{own} {rest}"
    if rest == "is not the default" and name in op.attrs:
        value = op.attrs[name]
        text = f"{name} is {f'{value:.4g}' if isinstance(value, float) else value}"
    if len(program.ops) == 1:
        return text
    if text.startswith("its "):
        return f"{op.type}'s {text.removeprefix('its ')}"
    return f"{text} in {op.type}" if name_op else text


def brief(error: str) -> str:
    return textwrap.shorten(error.partition(" (at ")[0].rstrip("."), 70, placeholder=" …")


def listing(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _chain(program: ProgramConfig) -> str:
    words = program.ops[0].type
    for op, producers in zip(program.ops[1:MAX_OPS_NAMED], producers_of(program)[1:], strict=False):
        words += f" {'→' if producers else '+'} {op.type}"
    return words + " …" * (len(program.ops) > MAX_OPS_NAMED)


def summary(
    verdict: Verdict, right: Array | None, actual: Array | None, allowed: Array | None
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
    return (
        f"Wrong in {(error > allowed).sum()} of {right.size} places; the worst is "
        f"{actual.flat[worst]:.6g}, not {right.flat[worst]:.6g}."
    )
