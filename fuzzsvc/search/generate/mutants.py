"""Draws programs from the corpus, as a target draws them from nothing."""

from random import Random

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import PIR
from fuzzsvc.ops import draws
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.generate.history import is_generable, with_new_shapes
from fuzzsvc.search.generate.life_cycle import with_drawn_steps
from fuzzsvc.search.generate.mutation import mutate
from fuzzsvc.search.schedule import Draws
from fuzzsvc.search.screen.batch import apart, can_share, merge
from fuzzsvc.search.screen.reach import is_default

RESHAPINGS = 2
UNSHARED_SHARE = 0.25  # Of the picks that must run alone, at several times the cost of the others.
ACCOMPANIED_SHARE = 0.02  # Each takes a process and several predictors.
PICKS = 20  # Before giving up the turn: some programs, such as quantised ones, have no mutants.


def mutants(corpus: Corpus, targets: set[str], seed: int) -> Draws:
    random = Random(seed)
    while True:
        # Kernels cache what they chose for the first shape, so each new switch meets more.
        while corpus.recent and random.random() < 0.5:
            target, program = corpus.recent.popleft()
            for _ in range(RESHAPINGS * (target in targets)):
                if reshaped := with_new_shapes(program, random):
                    yield target, Case(reshaped)
        draw = _in_company if random.random() < ACCOMPANIED_SHARE else _mutant
        yield draw(corpus, targets, random)


def _in_company(corpus: Corpus, targets: set[str], random: Random) -> tuple[str, Case] | None:
    """One program, beside a model made of many others. Each of them is right alone."""
    picks = filter(None, (corpus.pick(random, targets) for _ in range(PICKS)))
    usual = [(target, each) for target, each in picks if can_share(each) and is_default(each, PIR)]
    if len(usual) > 1:
        (target, program), *rest = usual
        other = merge([apart(each, position) for position, (_, each) in enumerate(rest)])
        program = with_drawn_steps(program, draws.Draws(random), other)
        if is_generable(program):
            return target, Case(program)
    return _mutant(corpus, targets, random)


def _mutant(corpus: Corpus, targets: set[str], random: Random) -> tuple[str, Case] | None:
    for _ in range(PICKS):
        picked = corpus.pick(random, targets)
        if not picked or not (can_share(picked[1]) or random.random() < UNSHARED_SHARE):
            continue
        if mutant := mutate(picked[1], random):
            again = mutate(mutant, random) if random.random() < 0.4 else None
            return picked[0], Case(again or mutant)
    return None
