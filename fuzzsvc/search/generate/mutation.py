"""Small changes to a program of the corpus, to search near what showed a new behaviour."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from random import Random

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import is_float
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.declaration import DECLARATIONS
from fuzzsvc.ops.hazards import count_hazards
from fuzzsvc.ops.validity import validate
from fuzzsvc.search.generate.history import is_generable, resized, vary
from fuzzsvc.search.generate.neighbours import ONEDNN, neighbour
from fuzzsvc.search.generate.repetition import with_repetition
from fuzzsvc.search.generate.wrapping import wrapped
from fuzzsvc.transform.edits import outline, siblings_of, with_sibling
from fuzzsvc.transform.reshaping import repaired
from fuzzsvc.transform.variations import other_choices, other_roles

# The builder holds the program, as its first run sees it.
Mutation = Callable[[ProgramConfig, Builder], ProgramConfig | None]

ATTEMPTS = 4
MAX_OPS = 30


def mutate(program: ProgramConfig, random: Random) -> ProgramConfig | None:
    """A valid program that differs in one respect, or None if none was found."""
    try:
        validate(program)
        # Quantisation scales are calibrated for one program and its data.
        if any(DECLARATIONS[op.type].quantizes for op in program.ops):
            return None
        hazards = count_hazards(program)
    except InvalidProgram:
        return None
    for mutation in random.choices(list(MUTATIONS), list(MUTATIONS.values()), k=ATTEMPTS):
        try:
            changed = mutation(program, Builder.resume(program, random))
            if changed and is_generable(changed) and count_hazards(changed) <= hazards:
                return changed
        except InvalidProgram:
            continue
    return None


def _float_op(builder: Builder) -> OpConfig | None:
    """On whole numbers, a fractional attribute or another function may have no one meaning."""
    floats = {value.name for value in builder.values if is_float(value.dtype)}
    ops = [op for op in builder.ops if next(op.writes()) in floats]
    return builder.pick(ops) if ops else None


def _any_of(programs: Iterable[ProgramConfig], builder: Builder) -> ProgramConfig | None:
    choices = list(programs)
    return builder.pick(choices) if choices else None


def redraw_attribute(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    if not (op := _float_op(builder)):
        return None
    return _any_of(other_choices(program, program.ops.index(op)), builder)


def swap_sibling(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    if not (op := _float_op(builder)) or not (siblings := siblings_of(op.type)):
        return None
    common = [each for each in siblings if each in ONEDNN]
    new = builder.pick(builder.choices(common if common and builder.chance() else siblings))
    return with_sibling(program, program.ops.index(op), new)


def change_dimension(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    program = builder.finish()
    changed = resized(program, builder)
    changed = changed and repaired(changed, program)
    return changed if changed and outline(changed) != outline(program) else None


def append_op(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    name = builder.pick(program.outputs)
    value = next(value for value in builder.values if value.name == name)
    if len(program.ops) >= MAX_OPS or neighbour(builder, value) is value:
        return None
    if builder.chance(0.85):
        builder.fetched.remove(name)
    return builder.finish()


def prepend_op(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    """Let an op compute what was an input."""
    drawn = [
        each for each in builder.values if each.name in program.inputs and builder.is_drawn(each)
    ]
    if len(program.ops) >= MAX_OPS or not drawn:
        return None
    old = builder.pick(drawn)
    source = builder.input(old.shape, old.dtype, lod=old.lod)
    new = neighbour(builder, source)
    if new is source or (new.shape, new.dtype) != (old.shape, old.dtype):
        return None
    added = builder.ops[len(program.ops) :]
    builder.ops = added + [
        replace(
            op,
            inputs={
                slot: tuple(new.name if name == old.name else name for name in names)
                for slot, names in op.inputs.items()
            },
        )
        for op in program.ops
    ]
    return builder.finish()


def fetch_intermediate(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    taken = {*program.inputs, *program.weights, *program.outputs}
    names = [value.name for value in builder.values if value.name not in taken]
    return replace(program, outputs=(*program.outputs, builder.pick(names))) if names else None


def change_role(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    changed = other_roles(program, builder.integer(0, len(program.ops) - 1))
    return _any_of((each for each in changed if each.inputs), builder)


def add_history(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    plain = builder.finish()
    varied = vary(plain, builder.random)
    return None if varied is plain else varied


def add_block(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    return wrapped(program, builder.random)


def repeat_ops(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    return with_repetition(program, builder.random) if len(program.ops) < MAX_OPS else None


MUTATIONS: Mapping[Mutation, float] = {
    redraw_attribute: 20,
    change_dimension: 22,
    append_op: 18,
    prepend_op: 12,
    swap_sibling: 10,
    add_block: 10,
    add_history: 8,
    fetch_intermediate: 5,
    change_role: 5,
    repeat_ops: 5,
}
