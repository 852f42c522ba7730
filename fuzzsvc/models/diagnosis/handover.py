"""Hands a located piece over to the oracle and the triage of programs."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.models.diagnosis.locating import Located
from fuzzsvc.models.pieces import as_program, made_up, smaller
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import size_of
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import fault_of, signature_of
from fuzzsvc.triage.reach import legacy_ops, native_nearby
from fuzzsvc.triage.reduce import SLOW_ELEMENTS

TRIPS = 2  # The fewest in which a kernel meets what it has kept from before.


class Failing(NamedTuple):
    program: ProgramConfig
    pipeline: Pipeline
    verdict: Verdict
    own_data: bool


def is_rounding(experiments: Experiments, piece: Located, pipeline: Pipeline) -> bool:
    """By the oracle of programs, which knows how near each element is to an edge, as in argmax."""
    outcome = piece.plain.run(pipeline)
    with suppress(InvalidProgram):
        for reference in map(experiments.reference, _programs(piece)):
            if (verdict := reference.judge(outcome)).judged:
                return not verdict.wrong and reference.spread is not None
    return False


def failing_program(experiments: Experiments, piece: Located, pipeline: Pipeline) -> Failing | None:
    """One that fails as the piece does, and in the model's format. Raises InvalidProgram."""
    seen = piece.verdict(pipeline)
    # A `.pdmodel` reaches PIR through the translator, which may be what goes wrong.
    translated = seen.outcome.model_format == "translated"
    pipelines = [pipeline, *[pipeline.through_translator()] * translated]
    for own in chain(_counted(piece), _programs(piece)):
        candidates = ((*pair, each) for pair in _least_private_first(own) for each in pipelines)
        for program, own_data, each in candidates:
            verdict = experiments.run(program, each)
            if not verdict.wrong or signature_of(verdict) != signature_of(seen):
                continue
            if seen.outcome.model_format != "native" or has_native_form(program):
                return Failing(program, each, verdict, own_data)
            if native := native_nearby(fault_of(experiments, each, verdict), program):
                return Failing(native, each, experiments.run(native, each), own_data)
            break
    return None


def _counted(piece: Located) -> Iterator[ProgramConfig]:
    """With a set number of trips for a loop whose data decide them, so that triage can open it."""
    plain = piece.plain
    model = plain.runner.model
    if model.format == "native" and any(model.graph.ops[n].holds for n in plain.piece.ops):
        with suppress(InvalidProgram):
            yield as_program(model, plain.piece, plain.runs, open_trips=TRIPS)


def _programs(piece: Located) -> Iterator[ProgramConfig]:
    """Triage can say most about declared ops, but a verbatim one is just what the model has."""
    plain = piece.plain

    def keeping(op_types: Collection[str]) -> ProgramConfig:
        return as_program(plain.runner.model, plain.piece, plain.runs, op_types)

    yield (program := keeping(()))
    if plain.runner.model.format == "native":
        if formless := {program.ops[index].type for index in legacy_ops(program)}:
            yield keeping(formless)
        yield keeping(DECLARATIONS)


def _least_private_first(own: ProgramConfig) -> Iterator[tuple[ProgramConfig, bool]]:
    """Each with whether it holds values of the model's. A smaller one saves triage time."""
    leaves = edits.leaves_of(own)
    for names in dict.fromkeys((tuple(leaves), tuple(own.weights), ())):
        program, own_data = made_up(own, names), len(names) < len(leaves)
        if size_of(program) > SLOW_ELEMENTS and (small := next(smaller(program), None)):
            yield small, own_data
        yield program, own_data
