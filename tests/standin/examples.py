"""Programs that show one planted fault, drawn from the default targets."""

from functools import cache
from itertools import islice, pairwise

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import LEGACY, PIR, REFERENCE
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.search.screen import batch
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
    sandbox, types = StandIn(dict.fromkeys((fault, *others))), set(fault.ops.split())
    for program in drawn(fault.target, seed):
        if types and types.isdisjoint(op.type for op in program.ops):
            continue
        if sandbox.inventory.obstacle(program, LEGACY):
            continue
        if _fired(sandbox, program) == {fault.name}:
            reference = ReferenceRun(program, sandbox)
            outcomes = (sandbox.run(program, each) for each in (LEGACY, PIR))
            if any(reference.judge(each).wrong for each in outcomes):
                yield program


def buried(program, faults, seed=0):
    """Between two programs in which no fault fires, if it can share a predictor with others."""
    if not batch.can_share(program) or program.precision != "fp32":
        return program
    sandbox = StandIn(faults)
    others = (each for each in drawn("graph", seed) if len(each.ops) < 6 and batch.can_share(each))
    for before, after in pairwise(each for each in others if each.precision == "fp32"):
        merged = batch.merge([*map(batch.apart, (before, program, after), range(3))])
        if _fired(sandbox, merged) == _fired(sandbox, program):
            return merged


def _fired(sandbox, program):
    return {name for each in (REFERENCE, LEGACY, PIR) for name in sandbox.faults_in(program, each)}
