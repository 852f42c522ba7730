from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import require
from fuzzsvc.ops.draws import USUAL_ELEMENTS
from fuzzsvc.ops.intervals import magnitude
from fuzzsvc.search.generate.neighbours import neighbour
from fuzzsvc.search.targets import target

MAX_OPS = 30
LARGE = 100.0  # A few products of larger values would overflow, or saturate every activation.
JOINS = ("elementwise_add", "elementwise_mul", "elementwise_sub", "sum", "concat")


@target
def graph(builder: Builder) -> None:
    """Branching programs of up to 30 ops, made of single ops and of the passes' patterns."""
    wanted = builder.integer(3, builder.pick((6, 6, 10, 16, MAX_OPS)))
    tips = [builder.input(builder.shape(4 if builder.chance() else builder.rank(2), empty=0))]
    for _ in range(3 * wanted):
        if len(builder.ops) >= wanted:
            break
        # Mostly the chain goes on; else a branch starts from an earlier value.
        value = tips[-1] if builder.chance(0.75) else builder.pick(tips)
        builder.appetite = 0.4
        if grown := builder.attempt(builder.natively, step, builder, value, tips):
            tips.append(grown)
            if builder.chance(0.04):
                builder.fetch(grown)


def step(builder: Builder, value: Value, tips: list[Value]) -> Value:
    alike = [tip for tip in tips if tip is not value and tip.shape == value.shape]
    if alike and builder.chance(0.3):
        value = join(builder, value, builder.pick(alike))
    elif builder.patterns and builder.chance(0.25):
        value = builder.pick(builder.patterns)(builder, value)
    else:
        value = neighbour(builder, value)
    value = builder.start(value)
    if magnitude(value.interval) > LARGE:
        value = builder.add("scale", {"scale": round(10 / magnitude(value.interval), 9)}, X=value)
    # Nothing that is built on an empty or constant tensor can be told from a wrong result.
    varies = value.size > 1 and value.interval[1] - value.interval[0] > 0.01
    require(varies, "weak", "the value is constant")
    affordable = len(builder.ops) <= MAX_OPS and value.size <= 4 * USUAL_ELEMENTS
    require(affordable, "size-limit", "the graph grows too large")
    return value


def join(builder: Builder, first: Value, second: Value) -> Value:
    op_type = builder.pick(JOINS)
    if op_type == "concat":
        return builder.add(op_type, {"axis": builder.axis(first.rank)}, X=[first, second])
    if op_type == "sum":
        return builder.add(op_type, X=[first, second])
    return builder.add(op_type, X=first, Y=second)
