"""Buries each faulty case and times its reduction: python -m tests.benchmarks.reduction [SEED]"""

import statistics
import sys
import time
from dataclasses import replace
from random import Random

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import BY_NAME, PIPELINES
from fuzzsvc.ir.program import OpConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.validity import validate
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.transform.edits import leaves_of
from fuzzsvc.transform.reshaping import size_of, with_size_replaced
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import fault_of
from fuzzsvc.triage.locate import guilty_passes
from tests.fixtures.engine import CASES, Memory, case

PADDING = ("tanh", "sigmoid", "abs", "sin", "softsign", "relu", "gelu", "scale", "cos", "assign")
OPS_ADDED = 20


def bury(program, experiments, seed):
    """The program, larger and among more ops, and a pipeline on which it fails just as before."""
    random = Random(seed)
    verdicts = ((each, experiments.run(program, BY_NAME[each])) for each in PIPELINES)
    pipeline, verdict = next(pair for pair in verdicts if pair[1].wrong)
    fault = fault_of(experiments, BY_NAME[pipeline], verdict)
    fault = replace(fault, passes=guilty_passes(fault, program))

    def keep(changed):
        try:
            return changed if validate(changed) and fault.shows_in(changed, alike=True) else program
        except InvalidProgram:
            return program

    for size in sorted(
        {size for each in leaves_of(program).values() for size in each.shape} - {0}, reverse=True
    ):
        larger = with_size_replaced(program, size, size * random.randint(3, 10))
        program = keep(larger) if size_of(larger) < 200_000 else program
    wanted = len(program.ops) + OPS_ADDED
    while len(program.ops) < wanted:
        program = keep(with_one_more_op(program, random))
    return program, pipeline


def with_one_more_op(program, random):
    """After an output, before an input, or on a branch of its own."""
    new, kind, place = f"added_{len(program.ops)}", random.choice(PADDING), random.random()

    def op(operand, result):
        return OpConfig(kind, {"X": (operand,)}, {"Out": (result,)})

    if place < 0.5:
        old = random.choice(program.outputs)
        outputs = tuple(new if name == old else name for name in program.outputs)
        return replace(program, ops=(*program.ops, op(old, new)), outputs=outputs)
    if place < 0.85:
        old = random.choice(list(program.inputs))

        def moved(tensors):
            return {
                new if name == old else name: each.with_data(name) for name, each in tensors.items()
            }

        runs = tuple(replace(run, inputs=moved(run.inputs)) for run in program.runs)
        return replace(
            program, ops=(op(new, old), *program.ops), inputs=moved(program.inputs), runs=runs
        )
    return replace(
        program,
        ops=(*program.ops, op(f"{new}_input", new)),
        inputs={**program.inputs, f"{new}_input": TensorConfig((4, 5))},
        outputs=(*program.outputs, new),
    )


if __name__ == "__main__":
    times = []
    with Sandbox() as sandbox:
        for path in sorted(CASES.glob("faulty/*.json")):
            original, memory = case(path.stem), Memory(sandbox)
            if not memory.check(original).findings:  # It needs another CPU.
                continue
            memory = Memory(sandbox)
            buried, pipeline = bury(original, Experiments(sandbox), int((sys.argv[1:] or [0])[0]))
            started = time.monotonic()
            memory.check(buried, pipelines=(pipeline,))
            times.append(time.monotonic() - started)
            print(f"{path.stem}: {len(original.ops)} in {len(buried.ops)} ops, {times[-1]:.1f} s")
            for each in memory.diagnoses.values():
                print(f"    {len(each.program['ops'])} ops: {each.title}", flush=True)
    print(f"median {statistics.median(times):.1f} s, for all of triage")
