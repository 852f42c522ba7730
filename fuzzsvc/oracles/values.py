"""Decides whether an outcome is right, given the right values and the error that they allow."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.runner.outcome import Outcome

# Worst first. A wrong value harms users without their knowing; an error at least says so.
Symptom = Literal[
    "wrong-value", "wrong-shape", "wrong-dtype", "crash", "hang", "error", "memory-growth", "slow"
]
SYMPTOMS: tuple[Symptom, ...] = get_args(Symptom)
Values = list[list[Array]]  # By run, then by output.
# The last three are no judgement: the plain run rejects the program, the pipeline cannot load
# it even without oneDNN, or one side met a limit, which `Verdict.outcome.exhausted` names.
Status = Literal["right", "wrong", "inconclusive", "invalid", "unsupported", "exhausted"]


class Bounds(NamedTuple):
    rounding: float  # The relative error of one operation, with some room.
    relative: float  # Never reported: this much of the element,
    overall: float  # plus this much of the tensor's largest.
    vague: float  # A program that allows more than this of its largest value proves nothing.


# fp32: oneDNN's exp, erf and tanh are good to a few units in the last place, and long sums to a
# few hundred. The floors stay 20 times below an error of 0.1%.
FP32 = Bounds(2.0**-21, 5e-5, 5e-6, 1e-3)
BF16 = Bounds(2.0**-8, 2.0**-6, 2.0**-7, 0.5)


class Place(NamedTuple):
    call: int
    run: int
    output: int


@dataclass
class Verdict:
    status: Status
    outcome: Outcome = field(default_factory=Outcome)
    symptom: Symptom | None = None
    place: Place | None = None  # Of a wrong output.

    @property
    def wrong(self) -> bool:
        return self.status == "wrong"

    @property
    def judged(self) -> bool:
        return self.status in ("right", "wrong", "inconclusive")


def bounds_for(program: ProgramConfig) -> Bounds:
    tensors = (*program.inputs.values(), *program.weights.values())
    coarse = program.precision == "bf16" or any(each.dtype == "float16" for each in tensors)
    return BF16 if coarse else FP32


@np.errstate(all="ignore")
def judge(
    program: ProgramConfig, right: Values, outcome: Outcome, spread: Callable[[], Values | None]
) -> Verdict:
    """`spread` estimates the error that rounding causes. It is called only on a disagreement."""
    if outcome.exhausted:
        return Verdict("exhausted", outcome)
    if not outcome.completed:
        symptom: Symptom = "hang" if outcome.hung else "crash" if outcome.signal else "error"
        return Verdict("wrong", outcome, symptom)
    bounds = bounds_for(program)
    status: Status = "right"
    for call, actuals in enumerate(outcome.calls):
        run = outcome.runs[call] if outcome.runs else call
        if len(actuals) != len(right[run]):
            return Verdict("wrong", outcome, "wrong-shape")
        for output, (expected, actual) in enumerate(zip(right[run], actuals, strict=True)):
            place = Place(call, run, output)
            if symptom_of_form := wrong_form(actual, expected):
                return Verdict("wrong", outcome, symptom_of_form, place)
            if np.array_equal(actual, expected):
                continue
            error = distance(actual, expected)
            if expected.dtype.kind == "f" and error.max() <= bounds.overall * largest(expected):
                continue  # Within the floor's constant part, which is far quicker to work out.
            floor = least_allowed(program, expected, bounds)
            doubtful = error > floor
            if not doubtful.any():
                continue
            estimate = spread()
            if estimate is None:
                status = "inconclusive"
            elif (error > floor + estimate[run][output]).any():
                return Verdict("wrong", outcome, "wrong-value", place)
            elif estimate[run][output][doubtful].max() > bounds.vague * largest(expected):
                status = "inconclusive"
    return Verdict(status, outcome)


def wrong_form(actual: Array, expected: Array) -> Symptom | None:
    return (
        "wrong-shape"
        if actual.shape != expected.shape
        else "wrong-dtype"
        if actual.dtype != expected.dtype
        else None
    )


@np.errstate(all="ignore")
def distance(actual: Array, expected: Array) -> Array:
    """Infinite where only one side is finite, and zero where neither is."""
    error = np.fmin(np.abs(actual.astype(float) - expected), np.inf)
    least = expected.dtype.kind != "f" and actual != expected  # Large int64 values round alike.
    return np.where(np.isfinite(actual) | np.isfinite(expected), np.maximum(error, least), 0)


@np.errstate(all="ignore")
def least_allowed(program: ProgramConfig, expected: Array, bounds: Bounds) -> Array:
    """The error that is never reported, whatever the program's conditioning."""
    size = magnitudes(expected)
    declared = program.tolerance.absolute + program.tolerance.relative * size
    if expected.dtype.kind != "f":
        return np.asarray(declared)
    # oneDNN flushes subnormal numbers to zero.
    own = bounds.relative * size + (bounds.overall * size.max(initial=0) + 1e-30)
    return np.asarray(np.maximum(own, declared) if declared.any() else own)


def magnitudes(values: Array) -> Array:
    size = np.asarray(np.abs(values if values.dtype.kind == "f" else values.astype(float)))
    finite = np.isfinite(size)
    return size if finite.all() else np.where(finite, size, 0)


def largest(values: Array) -> float:
    return float(magnitudes(values).max(initial=0))


def is_weak(values: Array) -> bool:
    """Constant or mostly not finite, so that a wrong kernel could well give the same."""
    flat = values.ravel()[:256]
    return flat.size > 1 and bool(
        (flat == flat[0]).all() or np.isfinite(flat).sum() * 2 < flat.size
    )


def error_line(error: str) -> str:
    """Paddle's own sentence, without the Python stack before it and the hint after it."""
    found = re.search(r"(?:\([A-Z]\w+\)|\b[A-Z]\w+Error:) (?!\(|In user code)(.+)", error)
    return " ".join((found[1] if found else error).split())
