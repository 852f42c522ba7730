"""Small changes to a program of the corpus, to search near what showed a new behaviour."""

from collections.abc import Callable, Mapping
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
from fuzzsvc.transform.edits import with_attribute, with_sibling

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


def redraw_attribute(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    if not (op := _float_op(builder)):
        return None
    changes = [
        (name, choice)
        for name, attribute in DECLARATIONS[op.type].attributes.items()
        if attribute.choices and not attribute.fixed
        for choice in (*attribute.choices, *[attribute.default] * (not attribute.required))
        if choice != op.attrs.get(name, attribute.default)
    ]
    if not changes:
        return None
    return with_attribute(program, program.ops.index(op), *builder.pick(changes))


def swap_sibling(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    if not (op := _float_op(builder)):
        return None
    old = DECLARATIONS[op.type]
    siblings = [
        each for each in DECLARATIONS.values() if each.family == old.family and each is not old
    ]
    common = [each for each in siblings if each.type in ONEDNN]
    if not siblings:
        return None
    new = builder.pick(common if common and builder.chance() else siblings)
    return with_sibling(program, program.ops.index(op), new.type)


def change_dimension(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    program = builder.finish()
    tensors = {**program.inputs, **program.weights}
    shapes = {
        name: tensor.shape
        for name, tensor in tensors.items()
        if tensor.shape and tensor.data is None and not tensor.lod
    }
    for candidate in resized(shapes, builder) if shapes else ():
        tensors |= {name: replace(tensors[name], shape=shape) for name, shape in candidate.items()}
        changed = replace(
            program,
            inputs={name: tensors[name] for name in program.inputs},
            weights={name: tensors[name] for name in program.weights},
        )
        if is_generable(changed):
            return changed
    return None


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


def feed_weight(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    if not program.weights:
        return None
    weights = dict(program.weights)
    name = builder.pick(list(weights))
    return replace(program, inputs={**program.inputs, name: weights.pop(name)}, weights=weights)


def add_history(program: ProgramConfig, builder: Builder) -> ProgramConfig | None:
    plain = builder.finish()
    varied = vary(plain, builder.random)
    return None if varied is plain else varied


MUTATIONS: Mapping[Mutation, float] = {
    redraw_attribute: 20,
    change_dimension: 22,
    append_op: 18,
    prepend_op: 12,
    swap_sibling: 10,
    add_history: 8,
    fetch_intermediate: 5,
    feed_weight: 5,
}
