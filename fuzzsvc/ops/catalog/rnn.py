"""The one op behind `nn.LSTM`, `nn.GRU` and `nn.SimpleRNN`. Time is its first axis."""

from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.unary import sigmoid
from fuzzsvc.ops.declaration import (
    Attribute,
    Inferred,
    Interval,
    Node,
    Operands,
    Signature,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.forms import Values, form
from fuzzsvc.ops.intervals import Bounds, around_zero, magnitude
from fuzzsvc.ops.known import require_indices
from fuzzsvc.ops.shapes import FLAG, require_filled, require_one_type, require_shape

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
MAX_LAYERS = 16


def parameter_shapes(attrs: Values) -> dict[str, Shape]:
    """By the Layer's names, in the order of WeightList: all weights, then all biases."""
    size, directions = attrs["hidden_size"], ("", "_reverse")[: 1 + attrs["is_bidirec"]]
    rows = GATES[attrs["mode"]] * size
    weights: dict[str, Shape] = {}
    biases: dict[str, Shape] = {}
    for layer in range(attrs["num_layers"]):
        for direction in directions:
            width = len(directions) * size if layer else attrs["input_size"]
            for part, columns in (("ih", width), ("hh", size)):
                weights[f"weight_{part}_l{layer}{direction}"] = (rows, columns)
                biases[f"bias_{part}_l{layer}{direction}"] = (rows,)
    return weights | biases


def state_shapes(attrs: Values, batch: int) -> list[Shape]:
    cells = attrs["num_layers"] * (1 + attrs["is_bidirec"])
    return [(cells, batch, attrs["hidden_size"])] * (2 if attrs["mode"] == "LSTM" else 1)


def infer(node: Node) -> Inferred:
    x, attrs = node["Input"], node.attrs
    require_one_type(node, "Input", "PreState", "WeightList")
    require_filled(x, "Input")
    require(0 < attrs["num_layers"] <= MAX_LAYERS, "attribute", "num_layers must be 1 to 16")
    require(attrs["hidden_size"] > 0, "attribute", "hidden_size must be positive")
    require_same(x.shape[2], attrs["input_size"], "gates", "the features of Input and input_size")
    for slot, shapes in (
        ("WeightList", list(parameter_shapes(attrs).values())),
        ("PreState", state_shapes(attrs, x.shape[1])),
    ):
        require(
            len(node.operands[slot]) == len(shapes), "slots", f"{slot} needs {len(shapes)} tensors"
        )
        for tensor, shape in zip(node.operands[slot], shapes, strict=True):
            require_shape(tensor.shape, shape, "gates", slot)
    if "SequenceLength" in node:
        lengths = node["SequenceLength"]
        require(lengths.dtype == "int32", "data-type", "SequenceLength must be int32")
        require_shape(lengths.shape, x.shape[1:2], "same-shape", "SequenceLength")
        require_indices(lengths, x.shape[0] + 1, "the values of SequenceLength")
    return {
        "Out": Signature((*x.shape[:2], attrs["hidden_size"] * (1 + attrs["is_bidirec"])), x.dtype),
        "State": [Signature(each.shape, x.dtype) for each in node.operands["PreState"]],
    }


def grow(builder: Builder, op_type: str, x: Value) -> Value:
    size = min(builder.dimension(), 17)
    attrs = {
        "mode": builder.pick(("LSTM", "LSTM", *GATES)),
        "input_size": x.shape[2],
        "hidden_size": size,
    }
    attrs |= {"num_layers": 1 + builder.unusual(), "is_bidirec": builder.chance(0.3)}
    attrs |= builder.attributes(op_type, "dropout_prob")
    lengths = builder.input(x.shape[1:2], "int32", (1, x.shape[0])) if builder.unusual() else None
    # Small enough that the state neither saturates the gates nor amplifies rounding errors.
    weights = [
        builder.weight(shape, x.dtype, around_zero(round(1 / max(shape[-1], 2), 3)))
        for shape in parameter_shapes(attrs).values()
    ]
    states = [builder.input(shape, x.dtype, (-1, 1)) for shape in state_shapes(attrs, x.shape[1])]
    return builder.add(
        op_type, attrs, Input=x, PreState=states, WeightList=weights, SequenceLength=lengths
    )


def advance(mode: str, fed: Array, kept: Array, states: list[Array]) -> list[Array]:
    """The next states, from what the input and the hidden state each give to the gates."""
    if mode == "LSTM":
        entering, forget, candidate, leaving = np.split(fed + kept, 4, -1)
        cell = sigmoid(forget) * states[1] + sigmoid(entering) * np.tanh(candidate)
        return [sigmoid(leaving) * np.tanh(cell), cell]
    if mode == "GRU":
        reset, update, _ = np.split(sigmoid(fed + kept), 3, -1)
        candidate = np.tanh(np.split(fed, 3, -1)[2] + reset * np.split(kept, 3, -1)[2])
        return [update * states[0] + (1 - update) * candidate]
    return [np.tanh(fed + kept) if mode == "RNN_TANH" else np.maximum(fed + kept, 0)]


def recur(operands: Operands, node: Node) -> list[Array]:
    steps, parameters = operands["Input"][0], operands["WeightList"]
    weights, biases = iter(parameters), iter(parameters[len(parameters) // 2 :])
    finals: list[list[Array]] = []
    lengths = operands["SequenceLength"][0] if "SequenceLength" in operands else len(steps)
    # Past the end of its sequence, a state stays as it is and the output is 0.
    present = (np.arange(len(steps))[:, None] < lengths)[..., None]
    for _ in range(node.attrs["num_layers"]):
        outputs = []
        for direction in (1, -1)[: 1 + node.attrs["is_bidirec"]]:
            states, hidden = [each[len(finals)] for each in operands["PreState"]], []
            projected = steps[::direction] @ next(weights).T + next(biases)
            weight, bias = next(weights), next(biases)
            for fed, within in zip(projected, present[::direction], strict=True):
                later = advance(node.attrs["mode"], fed, states[0] @ weight.T + bias, states)
                states = [np.where(within, *pair) for pair in zip(later, states, strict=True)]
                hidden.append(states[0] * within)
            outputs.append(np.stack(hidden)[::direction])
            finals.append(states)
        steps = np.concatenate(outputs, -1)
    return [steps, *(np.stack(each) for each in zip(*finals, strict=True))]


def interval(node: Node, bounds: Bounds) -> Interval:
    """Rough: a cell state, or a state that no tanh bounds, grows with each step."""
    growth = magnitude(bounds["Input"]) + 1 if node.attrs["mode"] == "RNN_RELU" else 1
    return around_zero(magnitude(bounds["PreState"]) + growth * node["Input"].shape[0])


declare(
    "rnn",
    inputs="Input PreState* WeightList* SequenceLength?",
    outputs="Out State* DropoutState? Reserve?",
    infer=infer,
    attributes={
        "mode": Attribute("RNN_TANH", tuple(GATES)),
        "input_size": Attribute(10, holds_sizes=True),
        "hidden_size": Attribute(100, holds_sizes=True),
        "num_layers": Attribute(1),
        "is_bidirec": FLAG,
        "dropout_prob": Attribute(0.0, (0.5,)),
        "is_test": Attribute(True, fixed=True),
    },
    ranks=(3, 3),
    grow=grow,
    reference=recur,
    interval=interval,
    approximation_error=1,
)


def parameters(node: Node) -> dict[str, Signature]:
    return dict(zip(parameter_shapes(node.attrs), node.operands["WeightList"], strict=True))


def by_products(node: Node, shape: Shape) -> Any:
    return [Signature(())] * 2


for mode, layer, activation in (
    ("LSTM", "LSTM", ""),
    ("GRU", "GRU", ""),
    ("RNN_TANH", "SimpleRNN", ""),
    ("RNN_RELU", "SimpleRNN", ", activation='relu'"),
):
    form(
        "rnn",
        "layer(Input, PreState, sequence_length=SequenceLength) -> Out, (State)"
        if mode == "LSTM"
        else "layer(Input, *PreState, sequence_length=SequenceLength) -> Out, State",
        "rnn(Input, PreState, WeightList, SequenceLength, -:state) dropout_prob is_bidirec "
        "input_size hidden_size num_layers mode seed=0 is_test -> Out ? State ?",
        layer=f"nn.{layer}(input_size, hidden_size, num_layers=num_layers, direction=direction, "
        f"time_major=True, dropout=dropout_prob{activation})",
        parameters=parameters,
        given={"mode": mode},
        when=lambda node: node["Input"].dtype == "float32",
        derive=lambda node: {"direction": "bidirect" if node.attrs["is_bidirec"] else None},
        by_products=by_products,
    )
