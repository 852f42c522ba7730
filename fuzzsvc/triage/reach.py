"""Whether a fault shows in a Paddle 3 model, and the search for one near a legacy program."""

from collections.abc import Iterator
from itertools import chain, islice
from random import Random

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.pipelines import PIR, PIR_CPU, REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.forms import form_of
from fuzzsvc.ops.inference import node_of
from fuzzsvc.transform import edits, fresh, modernising, variations
from fuzzsvc.transform.reshaping import Programs, valid
from fuzzsvc.triage.fault import Fault

EDITS_TRIED = 4  # For each op that no public call makes.
RESIZINGS = 20  # Drawn for an op whose form depends on its shapes. Few of them have one.


def native_pipeline(fault: Fault, program: ProgramConfig) -> Pipeline | None:
    """The one on which the program shows this fault as a native model."""
    if fault.pipeline.optimised:
        return fault.pipeline if fault.run(program).outcome.model_format == "native" else None
    if not has_native_form(program):
        return None
    for pipeline in (PIR, PIR_CPU):  # A wrong plain kernel shows wherever the predictor calls it.
        if not fault.experiments.sandbox.inventory.obstacle(program, pipeline):
            verdict = fault.run(program, pipeline)
            if verdict.status == "right" and verdict.outcome.model_format == "native":
                return pipeline
    return None


def fails_natively(fault: Fault, program: ProgramConfig) -> bool:
    """For a program that shows the fault, on whatever pipeline that was met."""
    if fault.pipeline == REFERENCE:
        return bool(native_pipeline(fault, program))
    if not has_native_form(program) or fault.experiments.sandbox.inventory.obstacle(program, PIR):
        return False
    verdict = fault.run(program, PIR)
    return verdict.wrong and verdict.outcome.model_format == "native"


def native_nearby(fault: Fault, program: ProgramConfig) -> ProgramConfig | None:
    """Replaces one op after another with what a public call makes, as long as the fault stays."""
    if not (fault.pipeline.onednn or fault.pipeline == REFERENCE):
        return None
    while legacy := legacy_ops(program):
        plainer = (
            each
            for each in valid(program, _edits(fault, program, legacy[0]))
            if len(legacy_ops(each)) < len(legacy)
        )
        tried = islice(plainer, EDITS_TRIED)
        if not (found := next((each for each in tried if fault.shows_in(each, alike=True)), None)):
            return None
        program = found
    return program if fails_natively(fault, program) else None


def in_public_calls(program: ProgramConfig) -> ProgramConfig | None:
    """A Paddle 3 model that computes the same, whether or not it fails."""
    for index in reversed(legacy_ops(program)):
        if not (same := next(valid(program, modernising.equivalents(program, index)), None)):
            return None
        program = same
    return program if has_native_form(program) else None


def legacy_ops(program: ProgramConfig) -> list[int]:
    signatures = edits.signatures_of(program)[0]
    return [
        index
        for index, op in enumerate(program.ops)
        if not op.verbatim
        and (
            op.type not in DECLARATIONS
            or not signatures.keys() >= set(op.reads())
            or not form_of(node_of(op, signatures))
        )
    ]


def _edits(fault: Fault, program: ProgramConfig, index: int) -> Programs:
    """Those that keep most of what the op computes come first."""
    op = program.ops[index]
    if op.type not in DECLARATIONS or not edits.signatures_of(program)[0].keys() >= set(op.reads()):
        return
    yield from modernising.equivalents(program, index)
    yield from variations.simpler_op(program, index)
    yield from variations.other_choices(program, index)
    yield from variations.usual_types(program)
    siblings: Iterator[ProgramConfig] = (
        edits.with_sibling(program, index, each) for each in edits.siblings_of(op.type)
    )
    values = fault.experiments.reference(program).tensors[0]
    with_relu = edits.with_activation(program, index, values)
    # Only a producer can be that far from the fault.
    feeds_another = any(index in each for each in edits.producers_of(program))
    yield from chain(filter(None, [with_relu] * feeds_another), siblings)
    if DECLARATIONS[op.type].forms:
        yield from islice(fresh.resizings(program, Random(0)), RESIZINGS)
