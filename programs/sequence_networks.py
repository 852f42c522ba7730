"""Parts of transformers and recurrent networks, at real widths on short sequences."""

from fuzzsvc.ir.tensor import TYPE_CODES
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.patterns.layers import (
    Layer,
    activation,
    affine,
    arithmetic,
    chain,
    conv,
    element,
    fed,
    image,
    join,
    layer_norm,
    linear,
    parts,
    permuted,
    reshaped,
    scaled,
    size,
    size_tensor,
    width,
)
from fuzzsvc.search.targets import target


def tokens(builder: Builder) -> Value:
    """A batch of sequences of features: fed, or the pixels of a feature map."""
    if builder.chance(0.6):
        return fed(builder, (builder.integer(1, 2), builder.integer(2, 17), width(builder)), [1])
    flat = {"start_axis": 2, "stop_axis": 3}
    pixels = builder.add("flatten_contiguous_range", flat, X=image(builder))
    return permuted(builder, pixels, 0, 2, 1)


def projected_heads(builder: Builder, value: Value, heads: int) -> list[Value]:
    """Queries, keys and values, from one linear layer or from three."""
    features, bias = value.shape[2], builder.chance(0.7)
    if builder.chance():
        packed = linear(builder, features, 3 * features, bias)(value)
        packed = reshaped(builder, packed, size(builder, value, 0), -1, 3, heads, features // heads)
        packed = permuted(builder, packed, 2, 0, 3, 1, 4)
        return [element(builder, packed, 0, index) for index in range(3)]
    projections = (linear(builder, features, features, bias)(value) for _ in range(3))
    split = (reshaped(builder, each, 0, 0, heads, features // heads) for each in projections)
    return [permuted(builder, each, 0, 2, 1, 3) for each in split]


def attended(builder: Builder, value: Value) -> Value:
    batch, length, features = value.shape
    heads = builder.pick((2, 4, 8, 1))
    queries, keys, values = projected_heads(builder, value, heads)
    factor, early = round((features // heads) ** -0.5, 4), builder.chance()
    queries = scaled(builder, queries, factor) if early else queries
    if builder.chance():
        scores = builder.add("matmul_v2", {"trans_y": True}, X=queries, Y=keys)
    else:
        scores = builder.add("matmul_v2", X=queries, Y=permuted(builder, keys, 0, 1, 3, 2))
    scores = scores if early else scaled(builder, scores, factor)
    if builder.chance(0.25):  # A bias for each pair of positions.
        scores = arithmetic(builder, "add", scores, builder.weight((1, heads, length, length)))
    if builder.chance(0.25):  # A mask for padding.
        scores = arithmetic(
            builder, "add", scores, builder.input((batch, 1, 1, length), range=(-9, 0))
        )
    shares = builder.add("softmax", X=scores)
    if builder.chance(0.3):
        shares = builder.grow("dropout", shares)
    mixed = permuted(builder, builder.add("matmul_v2", X=shares, Y=values), 0, 2, 1, 3)
    leading = (0, 0) if builder.chance() else (-1, size(builder, value, 1))
    return linear(builder, features, features)(reshaped(builder, mixed, *leading, features))


def fed_forward(builder: Builder, value: Value) -> Value:
    features = value.shape[2]
    hidden = linear(builder, features, 2 * features)(value)
    if builder.chance(0.25):
        gates, hidden = parts(builder, hidden, 2, 2)
        hidden = join(builder, "mul", builder.add("silu", X=gates), hidden)
    else:
        hidden = activation(builder)(hidden)
    return linear(builder, hidden.shape[2], features)(hidden)


@target
def transformer_layer(builder: Builder) -> Value:
    """Attention, a feed-forward layer or both, each with a residual and a norm before or after."""
    value, before = tokens(builder), builder.chance()
    if builder.chance(0.2):  # A class token.
        token = builder.weight((1, 1, value.shape[2]))
        sizes = size_tensor(builder, [size(builder, value, 0), 1, value.shape[2]])
        token = builder.add("expand_v2", {"shape": [value.shape[0], -1, -1]}, X=token, Shape=sizes)
        value = builder.add("concat", {"axis": 1}, X=[token, value])
    for part in builder.pick(([attended], [attended], [fed_forward], [attended, fed_forward])):
        branch = part(builder, layer_norm(builder, value) if before else value)
        value = join(builder, "add", value, branch)
        value = value if before else layer_norm(builder, value)
    return value


def standardised(builder: Builder, value: Value, axes: list[int]) -> Value:
    """In any of the ways in which people write it."""

    def mean(terms: Value) -> Value:
        return builder.add("reduce_mean", {"dim": axes, "keep_dim": True}, X=terms)

    def squared(terms: Value) -> Value:
        way = builder.pick(("pow", "square", "mul"))
        if way == "mul":
            return arithmetic(builder, way, terms, terms)
        return builder.add(way, {"factor": 2} if way == "pow" else {}, X=terms)

    if builder.chance(0.25):  # By the root of the mean square.
        variance = mean(squared(value))
    else:
        centre = mean(value)
        centred = arithmetic(builder, "sub", value, centre)
        variance = mean(squared(centred))
        value = arithmetic(builder, "sub", value, centre) if builder.chance() else centred
    variance = scaled(builder, variance, bias=builder.pick((1e-5, 1e-6)))
    if builder.chance():
        return arithmetic(builder, "div", value, builder.add("sqrt", X=variance))
    return join(builder, "mul", value, builder.add("rsqrt", X=variance))


@target
def written_out_norm(builder: Builder) -> Value:
    """A norm over features, channels, pixels or groups, made of arithmetic, between layers."""
    if builder.chance(0.35):
        value = tokens(builder)
        channels = value.shape[2]
        value, weights = standardised(builder, value, [-1]), affine(builder, channels)
    else:
        value = image(builder)
        channels = value.shape[1]
        weights = affine(builder, channels, 1, 1)
        if builder.chance(0.25):
            groups = reshaped(builder, value, size(builder, value, 0), 4, -1)
            sizes = [size(builder, value, 0), channels, *(size(builder, value, n) for n in (2, 3))]
            value = reshaped(builder, standardised(builder, groups, [2]), *sizes)
        else:
            value = standardised(builder, value, builder.pick(([1], [1], [2, 3], [1, 2, 3])))
    if builder.chance(0.7):
        value = join(builder, "mul", value, weights["Scale"])
        value = arithmetic(builder, "add", value, weights["Bias"])
    layer = conv if value.rank == 4 else linear
    return layer(builder, channels, width(builder))(value) if builder.chance(0.4) else value


def additive_attention(builder: Builder, memory: Value, units: int) -> Layer:
    """From a state to a mean of the memory. The memory is projected anew for each."""
    of_memory = linear(builder, memory.shape[2], units, bias=False)
    of_state, score = linear(builder, units, units), linear(builder, units, 1, bias=False)

    def attend(state: Value) -> Value:
        query = builder.add("unsqueeze2", {"axes": [1]}, X=of_state(state))
        scores = score(builder.add("tanh", X=join(builder, "add", of_memory(memory), query)))
        shares = permuted(builder, builder.add("softmax", {"axis": 1}, X=scores), 0, 2, 1)
        context = builder.add("matmul_v2", X=shares, Y=memory)
        return builder.add("squeeze2", {"axes": [1]}, X=context)

    return attend


def gru_state(builder: Builder, state: Value, given: Value, kept: Value) -> Value:
    """As `nn.GRUCell`, from what the input and the state each give to the gates."""
    *gates, (new, old) = zip(parts(builder, given, 1, 3), parts(builder, kept, 1, 3), strict=True)
    reset, update = (builder.add("sigmoid", X=arithmetic(builder, "add", *each)) for each in gates)
    candidate = arithmetic(builder, "add", new, arithmetic(builder, "mul", reset, old))
    candidate = builder.add("tanh", X=candidate)
    change = arithmetic(builder, "mul", arithmetic(builder, "sub", state, candidate), update)
    return arithmetic(builder, "add", change, candidate)


@target
def recurrent_decoder(builder: Builder) -> Value:
    """Two steps of a recurrent cell that reads a sequence, or attends to it, and their outputs."""
    units, gated = width(builder), builder.chance(0.4)
    if builder.chance(0.25):  # After an encoder, whose first states are fed at one batch size.
        builder.legacy = False
        steps = builder.input((builder.integer(2, 8), builder.integer(1, 2), width(builder)))
        memory = permuted(builder, builder.grow("rnn", steps), 1, 0, 2)
    else:
        memory = tokens(builder)
    attend = additive_attention(builder, memory, units) if builder.chance() else None
    of_input, of_state = (
        linear(builder, features, units * (3 if gated else 1))
        for features in (memory.shape[2], units)
    )
    sizes = size_tensor(builder, [size(builder, memory, 0), units])
    state = builder.add("fill_constant", {"dtype": TYPE_CODES["float32"]}, ShapeTensor=sizes)
    states = []
    for step in range(2):
        given = of_input(attend(state) if attend else element(builder, memory, 1, step))
        if gated:
            state = gru_state(builder, state, given, of_state(state))
        else:
            state = builder.add("tanh", X=arithmetic(builder, "add", given, of_state(state)))
        states.append(state)
    classify = chain(linear(builder, units, 37), lambda scores: builder.add("softmax", X=scores))
    return classify(builder.add("stack", {"axis": 1}, X=states))
