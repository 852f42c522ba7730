"""Hands a located piece over to the oracle and the triage of programs."""

from itertools import product
from typing import NamedTuple

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.models.diagnosis.locating import Located
from fuzzsvc.models.diagnosis.trials import PlainRun
from fuzzsvc.models.pieces import as_program, made_up, smaller
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import size_of
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import signature_of
from fuzzsvc.triage.reduce import SLOW_ELEMENTS


class Failing(NamedTuple):
    program: ProgramConfig
    pipeline: Pipeline
    verdict: Verdict
    own_data: bool


def is_rounding(experiments: Experiments, plain: PlainRun, pipeline: Pipeline) -> bool:
    """By the oracle of programs, which knows how near each element is to an edge, as in argmax."""
    try:
        reference = experiments.reference(_program(plain))
    except InvalidProgram:
        return False
    return reference.judge(plain.run(pipeline)).status in ("right", "inconclusive")


def failing_program(experiments: Experiments, piece: Located, pipeline: Pipeline) -> Failing | None:
    """The least private that fails, and a small one if that does. Raises InvalidProgram."""
    seen = piece.verdict(pipeline)
    own, signature = _program(piece.plain), signature_of(seen)
    # A `.pdmodel` reaches PIR through the translator, which may be what goes wrong.
    translated = seen.outcome.model_format == "translated"
    pipelines = [pipeline, *[pipeline.through_translator()] * translated]
    for names in (edits.leaves_of(own), own.weights, ()):
        program = made_up(own, names)
        small = next(smaller(program), None) if size_of(program) > SLOW_ELEMENTS else None
        for candidate, each in product(filter(None, (small, program)), pipelines):
            verdict = experiments.run(candidate, each)
            # Other values or shapes may meet another fault of the same ops.
            if verdict.wrong and signature_of(verdict) == signature:
                return Failing(candidate, each, verdict, len(names) < len(edits.leaves_of(own)))
    return None


def _program(plain: PlainRun) -> ProgramConfig:
    return as_program(plain.runner.model, plain.piece, plain.runs)
