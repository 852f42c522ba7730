"""Near misses of the few fixed programs that a pass test holds."""

from collections.abc import Collection, Generator, Iterable, Mapping
from dataclasses import replace
from random import Random

from fuzzsvc.ir.case import Case, OwnConfiguration, Pruned
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig, Tolerance
from fuzzsvc.ir.tensor import DEFAULT_RANGE, TensorConfig, is_float
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.draws import Draws
from fuzzsvc.ops.hazards import count_hazards
from fuzzsvc.ops.validity import validate
from fuzzsvc.search.generate.history import is_generable
from fuzzsvc.search.generate.mutation import mutate
from fuzzsvc.search.patterns.near_misses import NEAR_MISSES
from fuzzsvc.transform.fresh import with_other_size
from fuzzsvc.transform.reshaping import repaired, size_of

PLACEMENT = "onednn_placement_pass"
POSITIVE = 0.25, 1.0
SHRINKING_ATTEMPTS = 100
CHANGES = (1, 1, 1, 2, 2, 3)  # How far a near miss is from its seed.
SURROUNDED_SHARE = 0.25
MAX_FAILURES_IN_A_ROW = 200


def with_near_misses(
    draws: Iterable[Case | Pruned], seed: int, default_passes: Collection[str]
) -> Generator[Case | Pruned]:
    """The draws, and after the last of them near misses of those that are seeds, without end."""
    random = Random(seed)
    seeds = []
    for draw in draws:
        if isinstance(draw, Case) and draw.is_seed:
            program = _with_drawn_data(
                _without_copies(replace(draw.program, tolerance=Tolerance()))
            )
            if is_generable(program := _shrunk(program, random)):
                seeds.append((_with_signs(program), draw.own_configurations))
        yield draw
    failures = 0
    while seeds and failures < MAX_FAILURES_IN_A_ROW:
        program, configurations = random.choice(seeds)
        if changed := _near_miss(program, random):
            failures = 0
            own = (_configuration(changed, each, default_passes) for each in configurations)
            yield Case(changed, own_configurations=tuple(filter(None, own)))
        else:
            failures += 1


def _without_copies(program: ProgramConfig) -> ProgramConfig:
    """Tests fetch a copy of the pattern's result. An op added behind that would be no neighbour."""
    read = {name for op in program.ops for name in op.reads()}
    free = {name for op in program.ops for name in op.writes()}.difference(program.outputs)
    copies = {
        op.outputs["Out"][0]: op.inputs["X"][0]
        for op in program.ops
        if op.type == "assign" and op.inputs["X"][0] in free and read.isdisjoint(op.writes())
    }
    return replace(
        program,
        ops=tuple(op for op in program.ops if copies.keys().isdisjoint(op.writes())),
        outputs=tuple(dict.fromkeys(copies.get(name, name) for name in program.outputs)),
    )


def _floats(program: ProgramConfig) -> dict[str, TensorConfig]:
    tensors = {**program.run_inputs(program.runs[0]), **program.weights}
    return {name: tensor for name, tensor in tensors.items() if is_float(tensor.dtype)}


def _with_drawn_data(program: ProgramConfig) -> ProgramConfig:
    """Data that are written out fix a shape. They also hide faults: a fresh norm's mean is 0."""
    for name, tensor in _floats(program).items():
        changed = _with_tensors(program, {name: replace(tensor, data=None, range=POSITIVE)})
        program = changed if _is_valid(changed) else program
    return program


def _with_signs(program: ProgramConfig) -> ProgramConfig:
    """Wherever that is safe: variances and divisors stay positive."""
    for name, tensor in _floats(program).items():
        changed = _with_tensors(program, {name: replace(tensor, range=DEFAULT_RANGE)})
        program = changed if _is_as_sound(changed, program) else program
    return program


def _shrunk(program: ProgramConfig, random: Random) -> ProgramConfig:
    """A test may be larger than any program that we would generate."""
    draws = Draws(random)
    for _ in range(SHRINKING_ATTEMPTS):
        if is_generable(program):
            break
        changed = with_other_size(program, draws, draws.dimension())
        changed = changed and repaired(changed, program)
        if changed and size_of(changed) < size_of(program):
            program = changed
    return program


def _with_tensors(program: ProgramConfig, new: Mapping[str, TensorConfig]) -> ProgramConfig:
    def updated(old: Mapping[str, TensorConfig]) -> dict[str, TensorConfig]:
        return {name: each if each.dynamic else new.get(name, each) for name, each in old.items()}

    runs = tuple(replace(run, inputs=updated(run.inputs)) for run in program.runs)
    return replace(
        program, inputs=updated(program.inputs), weights=updated(program.weights), runs=runs
    )


def _is_valid(program: ProgramConfig) -> bool:
    try:
        validate(program)
    except InvalidProgram:
        return False
    return True


def _is_as_sound(changed: ProgramConfig, original: ProgramConfig) -> bool:
    try:
        return is_generable(changed) and count_hazards(changed) <= count_hazards(original)
    except InvalidProgram:
        return False


def _near_miss(seed: ProgramConfig, random: Random) -> ProgramConfig | None:
    program = seed
    for _ in range(random.choice(CHANGES)):
        change = _surrounded if random.random() < SURROUNDED_SHARE else mutate
        program = change(program, random) or program
    return None if program is seed else program


def _surrounded(program: ProgramConfig, random: Random) -> ProgramConfig | None:
    """With another reader of one of its tensors, before which a fusion must hold back."""
    surround, _ = random.choice(NEAR_MISSES)
    try:
        builder = Builder.resume(program, random)
        surround(builder, program.ops)
    except InvalidProgram:
        return None
    changed = builder.finish()
    is_new = (len(changed.ops), changed.outputs) != (len(program.ops), program.outputs)
    return changed if is_new and _is_as_sound(changed, program) else None


def _configuration(
    program: ProgramConfig, own: OwnConfiguration, default_passes: Collection[str]
) -> OwnConfiguration | None:
    """What the job's pipelines lack: the seed's precision, or a pass that is in no default list.

    Part of a list fails in ways that no user meets, so it is a last resort. Without the placement
    pass, a fusion would be blamed for all that goes wrong between oneDNN's kernels and plain ones.
    """
    asked, passes = own.program.settings.pir_passes or (), None
    if own.judged and not set(asked) <= set(default_passes):
        passes = asked if PLACEMENT in asked else (*asked, PLACEMENT)
    elif own.program.precision == "fp32":
        return None
    settings = replace(program.settings, pir_passes=passes)
    program = replace(program, settings=settings, precision=own.program.precision)
    return OwnConfiguration(own.pipeline, program) if is_generable(program) else None
