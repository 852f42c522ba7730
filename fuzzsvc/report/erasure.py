"""A diagnosis without the values that it took from a user's model."""

from collections.abc import Mapping
from dataclasses import replace

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ir.writing import to_json
from fuzzsvc.triage.records.diagnosis import Diagnosis, Reproduction

REASON = "it showed only with the values of a model that has been deleted"
SCRIPT = f'import sys\n\nprint("Cannot judge: {REASON}.")\nsys.exit(2)\n'


def without_values(diagnosis: Diagnosis) -> Diagnosis:
    """Its ops, shapes, cause and workarounds stay."""
    evidence = [each.model_copy(update={"comparison": None}) for each in diagnosis.evidence]
    changes = dict(Reproduction(reach=diagnosis.reach, script=SCRIPT)) | {
        "program": to_json(_drawn(from_json(diagnosis.program))),
        "evidence": evidence,
        "nearest_passing": None,
        "values_from": "",
        "erased": True,
    }
    return diagnosis.model_copy(update=changes)


def _drawn(program: ProgramConfig) -> ProgramConfig:
    def drawn(tensors: Mapping[str, TensorConfig]) -> dict[str, TensorConfig]:
        return {name: replace(tensor, data=None) for name, tensor in tensors.items()}

    return replace(
        program,
        inputs=drawn(program.inputs),
        weights=drawn(program.weights),
        runs=tuple(replace(run, inputs=drawn(run.inputs)) for run in program.runs),
        earlier=tuple(map(_drawn, program.earlier)),
        others=tuple(map(_drawn, program.others)),
    )
