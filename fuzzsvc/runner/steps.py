"""A program's steps as Python statements. The sandbox runs them, and scripts show them.

They are written over `new_config(program)`, `feeds[program][run]` and the functions of
`child.calls`, and add the results that are judged to the list `calls`.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from fuzzsvc.formats.python_calls import literal
from fuzzsvc.ir.life_cycle import CONCURRENT_ROUNDS, loaded, predictors_in, programs_of, whole_life
from fuzzsvc.ir.program import Call, Clone, Load, ProgramConfig, Release, Shrink


class Statement(NamedTuple):
    code: str
    stage: Literal["load", "run"]
    judged: bool  # What another program returns or raises is not.


def step_statements(program: ProgramConfig, on_disk: bool) -> list[Statement]:
    """Only for a model that is `on_disk` can Paddle swap in the optimised one."""
    steps, statements = whole_life(program), []
    numbers = loaded(steps)
    shared = program.settings.shared_inputs
    if shared:  # A predictor keeps a bare pointer, so the buffers must outlive it.
        statements.append(Statement("shared = as_tensors(feeds)", "load", True))
    for step in steps:
        number = numbers[predictors_in(step)[0]]
        config = f"new_config({number})"
        match step:
            case Load(name, optimized=True) if on_disk:
                lines = [f"{name} = load_optimized({config}, {config})"]
            case Load(name):
                lines = [f"{name} = paddle.inference.create_predictor({config})"]
            case Clone(name, of):
                lines = [f"{name} = {of}.clone()"]
            case Shrink(name):
                lines = [f"{name}.try_shrink_memory()"]
            case Release(name):
                lines = [f"del {name}"]
            case Call():
                lines = list(_call(step, programs_of(program)[number], number, shared))
        stage: Literal["load", "run"] = "load" if isinstance(step, Load | Clone) else "run"
        statements += [Statement(line, stage, not number) for line in lines]
    return statements


def _call(step: Call, program: ProgramConfig, number: int, shared: bool) -> Iterator[str]:
    predictors = f"[{', '.join(step.predictors)}]"
    for name, tensor in program.run_inputs(program.runs[step.run]).items():
        if tensor.lod:
            yield f"set_offsets({predictors}, {literal(name)}, {literal(tensor.lod)})"
    function, feeds = ("call_sharing", "shared") if shared else ("call", "feeds")
    call = f"{function}(each, {feeds}[{number}][{step.run}])"
    answers = {
        "main": f"[{call} for each in {predictors}]",
        "fresh": f"in_fresh_thread({call} for each in {predictors})",
        "concurrent": f"at_once(lambda each: {call}, {predictors}, {CONCURRENT_ROUNDS})",
    }[step.thread]
    yield answers if number else f"calls += {answers}"
