"""What triage needs of an oracle. It reduces, locates and explains whatever one calls wrong."""

from collections.abc import Callable

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner.outcome import Outcome

# The last argument runs the program on the pipeline, as often as the oracle likes.
Oracle = Callable[[ReferenceRun, Pipeline, Callable[[], Outcome]], Verdict]


def compare_values(
    reference: ReferenceRun, pipeline: Pipeline, run: Callable[[], Outcome]
) -> Verdict:
    """With the plain run's. If that is itself on trial, with NumPy's."""
    on_trial = pipeline.optimised and reference.plain.completed
    return reference.judge(run() if on_trial else reference.plain, pipeline)
