"""Programs with fewer or plainer steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzsvc.ir.life_cycle import (
    loaded,
    others_alone,
    own_calls,
    plainly_used,
    predictors_in,
    programs_of,
)
from fuzzsvc.ir.program import Call, Clone, Load, ProgramConfig, Step, Thread


def plainer_steps(program: ProgramConfig) -> Iterator[ProgramConfig]:
    """Those that do without most come first. Not all are valid."""
    steps = program.steps
    if not steps:
        return
    numbers = loaded(steps)
    yield replace(program, steps=(), others=())
    yield from (with_steps(program, _without(steps, name)) for name in numbers)
    for number in range(1, len(program.others) + 1):
        yield with_steps(program, _as_own(program, number))
    changes = (
        [new for step in steps for new in _in_turn(step, "main")],
        [new for step in steps for new in _in_turn(step, "fresh")],
        [Load(s.predictor, numbers[s.of]) if isinstance(s, Clone) else s for s in steps],
        [replace(s, optimized=False) if isinstance(s, Load) else s for s in steps],
    )
    yield from (with_steps(program, each) for each in changes if tuple(each) != steps)
    for position, step in enumerate(steps):
        if not isinstance(step, Load | Clone):
            yield with_steps(program, (*steps[:position], *steps[position + 1 :]))
    own = own_calls(program)
    for run in range(len(program.runs)) if len(program.runs) > 1 else ():
        yield with_steps(
            program, [replace(s, run=run) if isinstance(s, Call) and s in own else s for s in steps]
        )


def with_steps(program: ProgramConfig, steps: Sequence[Step]) -> ProgramConfig:
    """Without the other programs and the runs that these steps leave unused."""
    numbers = loaded(steps)
    kept = sorted({0, *numbers.values()})
    calls = [each for each in steps if isinstance(each, Call) and not numbers[each.predictors[0]]]
    runs = sorted({each.run for each in calls})

    def renumbered(step: Step) -> Step:
        if isinstance(step, Load):
            return replace(step, program=kept.index(step.program))
        if isinstance(step, Call) and step in calls:
            return replace(step, run=runs.index(step.run))
        return step

    return replace(
        program,
        runs=tuple(program.runs[run] for run in runs) or program.runs,
        others=tuple(programs_of(program)[number] for number in kept[1:]),
        steps=tuple(map(renumbered, steps)),
    )


def other_views(program: ProgramConfig) -> Iterator[ProgramConfig]:
    """The same life, with each of its other programs in turn as the one that is judged."""
    for number, other in enumerate(others_alone(program), start=1):
        others = [*program.others]
        others[number - 1] = replace(plainly_used(program), precision="fp32")
        swap = {0: number, number: 0}
        steps = [
            replace(s, program=swap.get(s.program, s.program)) if isinstance(s, Load) else s
            for s in program.steps
        ]
        yield with_steps(replace(other, others=tuple(others)), steps)


def _without(steps: Sequence[Step], name: str) -> list[Step]:
    """Its clones are loaded instead."""
    kept: list[Step] = []
    for step in steps:
        rest = tuple(each for each in predictors_in(step) if each != name)
        if isinstance(step, Clone) and step.of == name:
            kept.append(Load(step.predictor, loaded(steps)[name]))
        elif isinstance(step, Call) and rest:
            alone = step.thread == "concurrent" and len(rest) == 1
            kept.append(Call(rest, step.run, "fresh" if alone else step.thread))
        elif rest:
            kept.append(step)
    return kept


def _as_own(program: ProgramConfig, number: int) -> list[Step]:
    """Any second predictor may do, whatever its model."""
    numbers = loaded(program.steps)

    def own(step: Step) -> Step:
        if numbers[predictors_in(step)[0]] != number:
            return step
        if isinstance(step, Call):
            return replace(step, run=0)
        return replace(step, program=0) if isinstance(step, Load) else step

    return list(map(own, program.steps))


def _in_turn(step: Step, thread: Thread) -> list[Step]:
    """Concurrent threads repeat their calls, and the repetition may be all that matters."""
    if not isinstance(step, Call) or step.thread == "main":
        return [step]
    return [replace(step, thread=thread)] * (1 + (step.thread == "concurrent"))
