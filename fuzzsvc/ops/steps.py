"""The validity rules for a program's steps, and for the other programs that they load."""

from fuzzsvc.ir import limits
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.life_cycle import called_runs, loaded, predictors_in, programs_of
from fuzzsvc.ir.program import Call, Clone, Load, ProgramConfig, Release, Settings, Step
from fuzzsvc.ops.declaration import require


def check_steps(program: ProgramConfig) -> None:
    alive: dict[str, int] = {}
    for position, step in enumerate(program.steps):
        try:
            _take(step, program, alive, loaded(program.steps[:position]))
        except InvalidProgram as error:
            raise error.about(f"step {position}") from None
    try:
        _check_whole(program)
    except InvalidProgram as error:
        raise error.about("the program") from None


def _take(step: Step, program: ProgramConfig, alive: dict[str, int], made: dict[str, int]) -> None:
    if isinstance(step, Load | Clone):
        require(step.predictor not in made, "steps", f"the name {step.predictor!r} is taken")
        reason = f"a program may make {limits.MAX_PREDICTORS} predictors"
        require(len(made) < limits.MAX_PREDICTORS, "size-limit", reason)
    if isinstance(step, Load):
        reason = f"there is no program {step.program}: 0 is this one, and `others` follow"
        require(0 <= step.program <= len(program.others), "steps", reason)
        alive[step.predictor] = step.program
        return
    names = (step.of,) if isinstance(step, Clone) else predictors_in(step)
    for name in names:
        require(name in alive, "steps", f"no predictor named {name!r} is alive")
    match step:
        case Clone():
            alive[step.predictor] = alive[step.of]
        case Release():
            del alive[step.predictor]
        case Call():
            numbers = {alive[name] for name in names}
            require(len(numbers) == 1, "steps", "a call takes predictors of one program")
            require(len(set(names)) == len(names), "steps", "it names a predictor twice")
            reason = "concurrent threads need a predictor each, and there is only one"
            require(step.thread != "concurrent" or len(names) > 1, "steps", reason)
            runs = programs_of(program)[numbers.pop()].runs
            require(0 <= step.run < len(runs), "steps", f"its program has no run {step.run}")


def _check_whole(program: ProgramConfig) -> None:
    for each in (program, *program.others) if program.settings.shared_inputs else ():
        tensors = (tensor for run in each.runs for tensor in each.run_inputs(run).values())
        reason = "an input with LoD offsets cannot be shared"
        require(not any(tensor.lod for tensor in tensors), "settings", reason)
    for number, other in enumerate(program.others, start=1):
        require(number in loaded(program.steps).values(), "steps", f"none loads program {number}")
        reason = f"program {number} takes the precision and settings of the first"
        require((other.precision, other.settings) == ("fp32", Settings()), "settings", reason)
    if not program.steps:
        return
    for each in (program, *program.others):
        short = each.predictors > 1 or any(run.fresh_thread for run in each.runs)
        require(not short, "steps", "`steps` take the place of `predictors` and a run's `thread`")
    uncalled = set(range(len(program.runs))).difference(called_runs(program))
    require(not uncalled, "steps", f"no step calls run {min(uncalled, default=0)}")
