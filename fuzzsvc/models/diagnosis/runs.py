"""Chooses the inputs: the user's, or else drawn ones that the plain CPU run accepts."""

from collections.abc import Iterator, Sequence
from itertools import islice

from fuzzsvc.models import inputs
from fuzzsvc.models.diagnosis.running import Runner
from fuzzsvc.models.graphs.graph import Feeds, Graph
from fuzzsvc.models.limits import MAX_INPUT_BYTES
from fuzzsvc.oracles.values import error_line
from fuzzsvc.runner.outcome import Outcome

SIZES_TRIED = 3
REASON_LENGTH = 300


class Rejected(Exception):
    """The plain CPU run fails, so nothing says what is right."""


def choose_runs(runner: Runner) -> tuple[list[Feeds], Outcome]:
    """With what the plain CPU run makes of them."""
    model, graph = runner.model, runner.model.graph

    def attempt(shapes: Sequence[inputs.Shapes]) -> tuple[list[Feeds], Outcome]:
        runs = [*model.runs, *(inputs.draw(graph, each, n) for n, each in enumerate(shapes))]
        if len(runs) == 1 and shapes:  # A predictor's second run takes other paths than its first.
            runs.append(inputs.draw(graph, shapes[0], 1))
        return runs, runner.run(graph.whole, runs)

    if model.runs or model.shapes:
        shapes = [next(_guesses(graph, each)) for each in model.shapes]
    else:
        shapes = list(islice(_guesses(graph, {}), SIZES_TRIED))
    runs, plain = attempt(shapes)
    if not (plain.completed or plain.failed_loading or model.runs):
        guesses = (_guesses(graph, each) for each in model.shapes or [{}])
        accepted = ((s for s in each if attempt([s])[1].completed) for each in guesses)
        found = [list(islice(each, 1 if model.shapes else SIZES_TRIED)) for each in accepted]
        if all(found):
            runs, plain = attempt([each for group in found for each in group])
    if not plain.completed:
        raise Rejected(_why(runner, shapes, plain))
    return runs, plain


def failure_line(outcome: Outcome) -> str:
    return error_line(outcome.error or outcome.signal or "it hangs")[:REASON_LENGTH]


def _guesses(graph: Graph, given: inputs.Shapes) -> Iterator[inputs.Shapes]:
    """The first is within the limit, or the model would have been refused."""
    for number, each in enumerate(inputs.guessed_shapes(graph.inputs, given)):
        if not number or inputs.bytes_of(each, graph.inputs) <= MAX_INPUT_BYTES / SIZES_TRIED:
            yield each


def _why(runner: Runner, shapes: Sequence[inputs.Shapes], plain: Outcome) -> str:
    reason, types = failure_line(plain), runner.model.graph.inputs
    if plain.failed_loading:
        return f"Paddle cannot load it even without oneDNN and passes: {reason}"
    if not shapes:
        return f"the plain CPU run rejects the given inputs: {reason}"
    drawn = ", ".join(f"{name}={inputs.spelled(each)}" for name, each in shapes[0].items())
    options = [
        f"--shape {name}={inputs.spelled(shape)}"
        for name, (shape, _) in types.items()
        if -1 in shape
    ]
    sizes = f"sizes with {' '.join(options)}, or " if options else ""
    return (
        f"the plain CPU run rejects the drawn inputs ({drawn}), so give {sizes}real inputs with"
        f" --inputs FILE.npz. Paddle says: {reason}"
    )
