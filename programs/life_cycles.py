"""Applications that hold several models and predictors, which may leave things for each other."""

from dataclasses import replace

from fuzzsvc.ir.program import ProgramConfig, Settings
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.declaration import require
from fuzzsvc.search.generate.history import with_new_shapes
from fuzzsvc.search.generate.life_cycle import with_drawn_steps
from fuzzsvc.search.generate.neighbours import ONEDNN
from fuzzsvc.search.targets import target

# Appetites for the unusual. Other targets look for the faults within the model that is judged.
PLAIN, ODD = 0.2, 2.0


@target
def life_cycle(builder: Builder) -> ProgramConfig:
    """Loads, clones, threads and releases of predictors, mostly beside other models."""
    program = _model(builder, builder.integer(2, 4), PLAIN)
    if builder.chance(0.3):
        program = with_new_shapes(program, builder.random) or program
    if builder.chance(0.15):
        program = replace(program, settings=Settings(shared_inputs=True))
    others = [_model(builder, 6, ODD) for _ in range(builder.pick((0, 1, 2, 2)))]
    return with_drawn_steps(program, builder, *others)


def _model(parent: Builder, size: int, appetite: float) -> ProgramConfig:
    """A Paddle 3 model of unconnected oneDNN ops."""
    builder = Builder(parent.random)
    builder.legacy = False
    for _ in range(size):
        builder.appetite = appetite
        builder.attempt(builder.natively, builder.grow, builder.pick(builder.choices(ONEDNN)))
    require(builder.ops, "weak", "no op could be drawn")
    return builder.finish()
