"""A program's life as one sequence of steps. `runs`, `predictors` and `earlier` are shorthand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzsvc.ir.program import Call, Clone, Load, ProgramConfig, Release, RunConfig, Settings, Step

# Threads that run at the same time each repeat their call, so that their calls mingle.
CONCURRENT_ROUNDS = 8


def programs_of(program: ProgramConfig) -> tuple[ProgramConfig, ...]:
    """In the order in which a `Load` numbers them."""
    return (program, *program.others, *program.earlier)


def steps_of(program: ProgramConfig) -> list[Step]:
    """Those that it states, or else one call of each predictor for each run."""
    return list(program.steps or _usual_steps(program, 0))


def whole_life(program: ProgramConfig) -> list[Step]:
    """With the steps of its earlier programs, and with predictors named `predictor1` and so on."""
    steps: list[Step] = []
    for number, earlier in enumerate(program.earlier, start=1 + len(program.others)):
        own = _numbered(list(_usual_steps(earlier, number)), len(loaded(steps)))
        steps += [*own, *map(Release, loaded(own))]
    return steps + _numbered(steps_of(program), len(loaded(steps)))


def loaded(steps: Sequence[Step]) -> dict[str, int]:
    """For each predictor, the number of its program."""
    numbers: dict[str, int] = {}
    for step in steps:
        if isinstance(step, Load | Clone):
            numbers[step.predictor] = step.program if isinstance(step, Load) else numbers[step.of]
    return numbers


def predictors_in(step: Step) -> tuple[str, ...]:
    """They are all of one program."""
    return step.predictors if isinstance(step, Call) else (step.predictor,)


def own_calls(program: ProgramConfig) -> list[Call]:
    """Only their results are judged."""
    steps = steps_of(program)
    numbers = loaded(steps)
    return [each for each in steps if isinstance(each, Call) and not numbers[each.predictors[0]]]


def called_runs(program: ProgramConfig) -> list[int]:
    """For each result that is judged, the run that it answers."""
    return [call.run for call in own_calls(program) for _ in call.predictors]


def is_concurrent(program: ProgramConfig) -> bool:
    return any(isinstance(each, Call) and each.thread == "concurrent" for each in program.steps)


def saves_model(program: ProgramConfig) -> bool:
    return any(isinstance(each, Load) and each.optimized for each in program.steps)


def workload(program: ProgramConfig) -> float:
    """How many times it does the work of the reference."""
    calls = sum(
        len(each.predictors) * (CONCURRENT_ROUNDS if each.thread == "concurrent" else 1)
        for each in own_calls(program)
    )
    return max(calls / len(program.runs), len(loaded(program.steps)))


def plainly_used(program: ProgramConfig) -> ProgramConfig:
    """As the reference runs it: by one predictor, alone, on the main thread."""
    runs = tuple(RunConfig(run.inputs) for run in program.runs)
    return replace(
        program, runs=runs, predictors=1, settings=Settings(), earlier=(), others=(), steps=()
    )


def others_alone(program: ProgramConfig) -> list[ProgramConfig]:
    """Each as a program of its own, with the precision and settings that it is loaded with."""
    return [
        replace(each, precision=program.precision, settings=program.settings)
        for each in program.others
    ]


def _usual_steps(program: ProgramConfig, number: int) -> Iterator[Step]:
    names = tuple(map(str, range(program.predictors)))
    yield from (Load(name, number) for name in names)
    for position, run in enumerate(program.runs):
        yield Call(names, position, "fresh" if run.fresh_thread else "main")


def _numbered(steps: Sequence[Step], before: int) -> list[Step]:
    new = {name: f"predictor{n}" for n, name in enumerate(loaded(steps), start=before + 1)}

    def renamed(step: Step) -> Step:
        match step:
            case Call():
                return replace(step, predictors=tuple(new[name] for name in step.predictors))
            case Clone():
                return Clone(new[step.predictor], new[step.of])
            case _:
                return replace(step, predictor=new[step.predictor])

    return list(map(renamed, steps))
