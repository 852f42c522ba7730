"""GRU and LSTM over LoD tensors. The fusion_ ops also project their input onto the gates."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fuzzsvc.ir.tensor import Array
from fuzzsvc.ops.catalog.sequence import sequence_count, sequences
from fuzzsvc.ops.catalog.unary import sigmoid
from fuzzsvc.ops.declaration import (
    DECLARATIONS,
    Attribute,
    Inferred,
    Node,
    Operands,
    Signature,
    declare,
    require,
)
from fuzzsvc.ops.intervals import between
from fuzzsvc.ops.shapes import FLAG, require_filled, require_one_type, require_rank, require_shape

if TYPE_CHECKING:
    from fuzzsvc.ops.builder import Builder, Value

FUNCTIONS: Mapping[str, Callable[[Array], Any]] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "identity": lambda x: x,
}
ACTIVATIONS = tuple(FUNCTIONS)
GATES = {"gru": 3, "fusion_gru": 3, "lstm": 4, "fusion_lstm": 4}
PEEPHOLES = 3  # Their weights follow the gates' biases.


def _infer(node: Node) -> Inferred:
    fused = "X" in node
    steps, recurrent = (node["X"], node["WeightH"]) if fused else (node["Input"], node["Weight"])
    count = sequence_count(steps)
    require_filled(steps, "its input")
    require_one_type(node, *node.operands)
    require_rank(recurrent, 2, "the recurrent weight")
    require_filled(recurrent, "the recurrent weight")
    size = recurrent.shape[0]
    gates = GATES[node.type] * size
    wanted = {
        "Input": (steps.shape[0], gates),
        "WeightX": (steps.shape[1], gates),
        "WeightH" if fused else "Weight": (size, gates),
        "Bias": (1, gates + PEEPHOLES * size * node.attrs.get("use_peepholes", False)),
        "H0": (count, size),
        "C0": (count, size),
    }
    for slot, shape in wanted.items():
        if slot in node:
            require_shape(node[slot].shape, shape, "gates", slot)
    states = Signature((steps.shape[0], size), steps.dtype, steps.lod)
    return {"Hidden": states, "Cell": states} if "lstm" in node.type else states


def recur(builder: "Builder", op_type: str, steps: "Value", size: int, **chosen: Any) -> "Value":
    """Add the op with a state of this size, and give its hidden states."""
    require(steps.lod, "lod", "its input needs one level of LoD offsets")
    declaration = DECLARATIONS[op_type]
    attrs = chosen | {
        name: builder.pick(attribute.choices)
        for name, attribute in declaration.attributes.items()
        if name not in chosen and attribute.choices and builder.unusual(0.15)
    }
    gates = GATES[op_type] * size
    peepholes = PEEPHOLES * size * {**declaration.defaults, **attrs}.get("use_peepholes", False)
    # Small enough that the state neither saturates the gates nor amplifies rounding errors.
    damped = (-1 / size, 1 / size)
    slots = {"Bias": builder.weight((1, gates + peepholes), range=(-0.5, 0.5))}
    if "X" in declaration.input_slots:
        slots["X"] = steps
        slots["WeightX"] = builder.weight((steps.shape[1], gates), range=(-0.5, 0.5))
        slots["WeightH"] = builder.weight((size, gates), range=damped)
    else:
        slots |= {"Input": steps, "Weight": builder.weight((size, gates), range=damped)}
    if "?" in declaration.input_slots["Bias"] and builder.unusual(0.08):
        del slots["Bias"]
    if builder.unusual(0.15):
        for slot in ("H0", "C0") if "lstm" in op_type else ("H0",):
            slots[slot] = builder.input((len(steps.lod[0]) - 1, size), range=(-1.0, 1.0))
    hidden, *cell = builder.add_all(op_type, attrs, **slots)
    if cell and not builder.unusual(0.15):
        builder.values.remove(cell[0])  # Few models read the cell states.
    return hidden


def project(builder: "Builder", op_type: str, steps: "Value", size: int) -> "Value":
    """The product with a weight that gru and lstm expect before them."""
    weight = builder.operand((steps.shape[1], GATES[op_type] * size), range=(-0.5, 0.5))
    return builder.add("mul", X=steps, Y=weight)


def _grow(builder: "Builder", op_type: str, value: "Value") -> "Value":
    steps, size = sequences(builder, value), min(builder.dimension(), 17)
    if not op_type.startswith("fusion"):
        steps = project(builder, op_type, steps, size)
    return recur(builder, op_type, steps, size)


def _projected(operands: Operands) -> tuple[Array, Array]:
    """What each step adds to the gates, and the recurrent weight."""
    if "X" in operands:
        steps, weight = operands["X"][0] @ operands["WeightX"][0], operands["WeightH"][0]
    else:
        steps, weight = operands["Input"][0], operands["Weight"][0]
    return steps + (operands["Bias"][0][:, : steps.shape[1]] if "Bias" in operands else 0), weight


def _sequences(operands: Operands, node: Node, size: int) -> Iterator[tuple[range, Array, Array]]:
    """The rows of each sequence in the order of time, with its first hidden and cell states."""
    for index, ends in enumerate(pairwise(node["X" if "X" in node else "Input"].lod[0])):
        hidden, cell = (
            operands[slot][0][index] if slot in operands else np.zeros(size)
            for slot in ("H0", "C0")
        )
        yield range(*ends)[:: -1 if node.attrs["is_reverse"] else 1], hidden, cell


def _gru(operands: Operands, node: Node) -> Array:
    steps, weight = _projected(operands)
    size = len(weight)
    gate, activation = (FUNCTIONS[node.attrs[name]] for name in ("gate_activation", "activation"))
    # The weight's memory holds two matrices, one after the other.
    of_gates, of_candidate = (
        each.reshape(size, -1) for each in np.split(weight.ravel(), [2 * size**2])
    )
    states = np.empty((len(steps), size))
    for rows, hidden, _ in _sequences(operands, node, size):
        for row in rows:
            update, reset = gate(steps[row, : 2 * size] + hidden @ of_gates).reshape(2, size)
            candidate = activation(steps[row, 2 * size :] + (reset * hidden) @ of_candidate)
            kept = update if node.attrs["origin_mode"] else 1 - update
            states[row] = hidden = kept * hidden + (1 - kept) * candidate
    return states


def _lstm(operands: Operands, node: Node) -> list[Array]:
    steps, weight = _projected(operands)
    size = len(weight)
    gate, of_cell, of_candidate = (
        FUNCTIONS[node.attrs[f"{name}_activation"]] for name in ("gate", "cell", "candidate")
    )
    peepholes = np.zeros((PEEPHOLES, size))
    if node.attrs["use_peepholes"]:
        peepholes = operands["Bias"][0][0, 4 * size :].reshape(PEEPHOLES, size)
    states, cells = np.empty((2, len(steps), size))
    for rows, hidden, cell in _sequences(operands, node, size):
        for row in rows:
            candidate, entering, forget, leaving = (steps[row] + hidden @ weight).reshape(4, size)
            kept = gate(forget + peepholes[1] * cell) * cell
            cells[row] = cell = kept + gate(entering + peepholes[0] * cell) * of_candidate(
                candidate
            )
            states[row] = hidden = gate(leaving + peepholes[2] * cell) * of_cell(cell)
    return [states, cells]


SHARED = {"ranks": (2, 2), "infer": _infer, "grow": _grow, "approximation_error": 1}
SHARED["interval"] = between(-2, 2)
GRU = {
    "activation": Attribute("tanh", ACTIVATIONS),
    "gate_activation": Attribute("sigmoid", ACTIVATIONS),
    "is_reverse": FLAG,
    "origin_mode": FLAG,
}
LSTM = {
    "gate_activation": Attribute("sigmoid", ACTIVATIONS),
    "cell_activation": Attribute("tanh", ACTIVATIONS),
    "candidate_activation": Attribute("tanh", ACTIVATIONS),
    "is_reverse": FLAG,
    "use_peepholes": Attribute(True, (False,)),
}
FUSED = {"use_seq": Attribute(True, (False,))}

declare(
    "gru",
    inputs="Input Weight Bias? H0?",
    outputs="Hidden BatchGate? BatchResetHiddenPrev? BatchHidden?",
    attributes=GRU,
    reference=_gru,
    **SHARED,
)
declare(
    "lstm",
    inputs="Input Weight Bias H0? C0?",
    outputs="Hidden Cell BatchGate? BatchCellPreAct?",
    attributes=LSTM,
    reference=_lstm,
    **SHARED,
)
declare(
    "fusion_gru",
    inputs="X WeightX WeightH Bias? H0?",
    outputs="Hidden XX? ReorderedH0? BatchedInput? BatchedOut?",
    attributes=GRU | FUSED,
    reference=_gru,
    **SHARED,
)
declare(
    "fusion_lstm",
    inputs="X WeightX WeightH Bias H0? C0?",
    outputs="Hidden Cell XX? BatchedInput? BatchedHidden? BatchedCell? ReorderedH0? ReorderedC0? "
    "CheckedCell?",
    attributes=LSTM | FUSED,
    reference=_lstm,
    **SHARED,
)
