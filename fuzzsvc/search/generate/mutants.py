"""Draws programs from the corpus, as a target draws them from nothing."""

from random import Random

from fuzzsvc.ir.case import Case
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.generate.history import with_new_shapes
from fuzzsvc.search.generate.mutation import mutate
from fuzzsvc.search.schedule import Draws
from fuzzsvc.search.screen.batch import can_share

RESHAPINGS = 2
UNSHARED_SHARE = 0.25  # Of the picks that must run alone, at several times the cost of the others.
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
        yield _mutant(corpus, targets, random)


def _mutant(corpus: Corpus, targets: set[str], random: Random) -> tuple[str, Case] | None:
    for _ in range(PICKS):
        picked = corpus.pick(random, targets)
        if not picked or not (can_share(picked[1]) or random.random() < UNSHARED_SHARE):
            continue
        if mutant := mutate(picked[1], random):
            again = mutate(mutant, random) if random.random() < 0.4 else None
            return picked[0], Case(again or mutant)
    return None
