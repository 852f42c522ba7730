"""Programs that show one planted fault, drawn from the default targets."""

from functools import cache
from itertools import islice

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import BY_NAME, DEFAULT_PIPELINES, REFERENCE
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.search.targets import load_targets
from tests.standin.sandbox import StandIn

MAX_DRAWS = 20_000


@cache
def default_targets():
    return {each.name: each for each in load_targets(()).select(())}


def drawn(target, seed=0):
    cases = islice(default_targets()[target].cases(seed), MAX_DRAWS)
    return (each.program for each in cases if isinstance(each, Case))


def examples(fault, others=(), seed=0):
    """It makes each of them fail, and none of the others fires."""
    sandbox, types = StandIn({fault: None, **dict.fromkeys(others)}), set(fault.ops.split())
    pipelines = [BY_NAME[name] for name in DEFAULT_PIPELINES]
    for program in drawn(fault.target, seed):
        if types and types.isdisjoint(op.type for op in program.ops):
            continue
        if sandbox.inventory.obstacle(program, pipelines[0]):
            continue
        fired = (sandbox.faults_in(program, each) for each in (REFERENCE, *pipelines))
        if set().union(*fired) == {fault.name}:
            reference = ReferenceRun(program, sandbox)
            if any(reference.judge(sandbox.run(program, each)).wrong for each in pipelines):
                yield program
