"""Embeddings and scatter have no oneDNN kernel, so oneDNN ops stand before and after them."""

from itertools import accumulate

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import FLOATS, INDICES, NUMBERS
from fuzzsvc.search.generate.neighbours import neighbour
from fuzzsvc.search.targets import target

BEFORE = ("scale", "relu", "tanh", "abs", "clip", "elementwise_add", "elementwise_mul")
AFTER = (*BEFORE, "softmax", "layer_norm", "matmul_v2", "reduce_sum", "transpose2", "concat")


def prepared(builder: Builder, shape: tuple[int, ...], dtype: str = "float32") -> Value:
    """A tensor of this shape that comes out of a oneDNN op, at times as a transposed view."""
    if len(shape) > 1 and builder.chance(0.3):
        order = list(range(len(shape)))[::-1]
        return builder.add("transpose2", {"axis": order}, X=builder.input(shape[::-1], dtype))
    value = builder.input(shape, dtype)
    if dtype not in FLOATS or builder.chance(0.3):
        return builder.add("scale", {"scale": 2, "bias": 1}, X=value)
    return builder.add(builder.pick(("relu", "tanh", "abs", "leaky_relu")), X=value)


def table(builder: Builder, dtype: str = "float32") -> Value:
    shape = (builder.integer(10, 30), builder.pick((builder.dimension(), builder.integer(10, 30))))
    if builder.chance(0.02):
        shape = (3000, 8)
    return prepared(builder, shape, dtype) if builder.chance() else builder.weight(shape, dtype)


def rows_of(builder: Builder, weights: Value, shape: tuple[int, ...], padding: int = -1) -> Value:
    ids = builder.input(shape, builder.pick(INDICES), (0, weights.shape[0] - 1))
    return builder.add("lookup_table_v2", {"padding_idx": padding}, W=weights, Ids=ids)


@target(ops="lookup_table_v2", check_with_numpy=True)
def embedding(builder: Builder) -> Value:
    """lookup_table_v2 with padding_idx, int32 and int64 ids, float32 and float64 tables."""
    weights = table(builder, "float64" if builder.chance(0.25) else "float32")
    rows = weights.shape[0]
    # As in paddle.nn.functional.embedding, a negative padding_idx counts from the end. The op
    # itself knows only -1, for none.
    padding = builder.integer(-rows, rows - 1) % rows if builder.chance(0.6) else -1
    shape = builder.shape(builder.integer(1, 3), empty=0)
    if builder.chance(0.1):
        shape = (builder.integer(10, 30), builder.integer(10, 30))
    value = rows_of(builder, weights, shape, padding)
    if value.dtype == "float64" and builder.chance():
        value = builder.cast(value, "float32")
    return neighbour(builder, value, AFTER)


def weighted(builder: Builder, rows: Value) -> Value:
    """Now and then each looked-up row has a weight of its own."""
    if builder.chance(0.6):
        return rows
    if builder.legacy:
        return builder.add("elementwise_mul", {"axis": 0}, X=rows, Y=builder.input(rows.shape[:-1]))
    return builder.add("elementwise_mul", X=rows, Y=builder.input((*rows.shape[:-1], 1)))


def packed_sum(builder: Builder, weights: Value, bags: int) -> Value:
    rows = weighted(builder, rows_of(builder, weights, (bags, builder.dimension())))
    return builder.add("reduce_sum", {"dim": [1]}, X=rows)


def offsets_sum(builder: Builder, weights: Value, bags: int) -> Value:
    """Each offset starts a bag. A mask of the rows in each bag turns the sums into one product."""
    ends = list(
        accumulate([*(builder.integer(0, 4) for _ in range(bags - 1)), builder.integer(1, 4)])
    )
    dtype = builder.pick(INDICES)
    offsets = builder.input((bags, 1), dtype, data=[0, *ends[:-1]])
    limits = builder.add("concat", X=[offsets, builder.weight((1, 1), dtype, data=ends[-1:])])
    stops = builder.add("slice", {"axes": [0], "starts": [1], "ends": [bags + 1]}, Input=limits)
    positions = builder.weight((1, ends[-1]), dtype, data=range(ends[-1]))
    inside = builder.add(
        "logical_and",
        X=builder.add("greater_equal", X=positions, Y=offsets),
        Y=builder.add("less_than", X=positions, Y=stops),
    )
    rows = weighted(builder, rows_of(builder, weights, (ends[-1],)))
    return builder.add("matmul_v2", X=builder.cast(inside, "float32"), Y=rows)


def segments_sum(builder: Builder, weights: Value, bags: int) -> Value:
    """segment_pool stops at the last segment that it meets; zeros stand for those after it."""
    ids = sorted(builder.integer(0, bags - 1) for _ in range(builder.integer(1, 4 * bags)))
    rows = weighted(builder, rows_of(builder, weights, (len(ids),)))
    segments = builder.input(dtype=builder.pick(INDICES), data=ids)
    sums = builder.add("segment_pool", {"pooltype": "SUM"}, X=rows, SegmentIds=segments)
    missing = bags - 1 - ids[-1]
    zeros = builder.weight((missing, weights.shape[1]), range=(0, 0))
    return builder.add("concat", X=[sums, zeros]) if missing else sums


@target(ops="lookup_table_v2 segment_pool reduce_sum matmul_v2", check_with_numpy=True)
def embedding_bag(builder: Builder) -> Value:
    """Sums of embeddings by offsets, in packed bags and by segments, composed from Paddle's ops."""
    weights = table(builder)
    bags = 30 if builder.chance(0.05) else builder.integer(1, 6)
    sums = builder.pick((packed_sum, offsets_sum, segments_sum))(builder, weights, bags)
    # The check against NumPy then holds Paddle's output to this inferred shape.
    assert sums.shape == (bags, weights.shape[1])
    builder.fetch(sums)
    return neighbour(builder, sums, AFTER)


@target(ops="scatter", check_with_numpy=True)
def scatter(builder: Builder) -> Value:
    """scatter with and without overwrite, duplicate indices, and several index and data types."""
    dtype = builder.pick(NUMBERS) if builder.chance(0.4) else "float32"
    row = (50,) if builder.chance(0.05) else builder.shape(builder.integer(0, 3), empty=0)
    count, writes = builder.dimension(), builder.integer(1, 6)
    x, updates = prepared(builder, (count, *row), dtype), prepared(builder, (writes, *row), dtype)
    shape = (writes, 1) if builder.chance(0.15) else (writes,)
    ids = builder.input(shape, builder.pick(INDICES), (0, count - 1))
    value = builder.add("scatter", {"overwrite": builder.chance()}, X=x, Ids=ids, Updates=updates)
    return neighbour(builder, value if dtype in FLOATS else builder.cast(value, "float32"), AFTER)
