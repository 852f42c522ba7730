"""A program as the `nn.Layer` that a person would write for it.

Every name in the source is ours, so the program's own names, which may be any text, never
become code.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from fuzzsvc.formats.native import NativeProgram, Step, native
from fuzzsvc.formats.python_calls import literal, write_call
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import DEFAULT_RANGE, TensorConfig, is_float

IMPORTS = {
    "np.": "import numpy as np",
    "paddle.": "import paddle",
    "F.": "import paddle.nn.functional as F",
    "nn.": "from paddle import nn",
    "InputSpec": "from paddle.static import InputSpec",
}
HELPERS = {
    "uniform(": """def uniform(seed, shape, low=-1, high=1, dtype="float32"):
    return np.asarray(np.random.default_rng(seed).uniform(low, high, shape), dtype)""",
    "integers(": """def integers(seed, shape, low, high, dtype):
    return np.asarray(np.random.default_rng(seed).integers(low, high + 1, shape), dtype)""",
}
UNTELLING_SLOTS = ("x", "y", "w", "input", "filter", "x1", "x2", "weightlist", "operands")
INDENT = " " * 8


@dataclass(frozen=True, slots=True)
class LayerSource:
    """The parts of a module. Its `Net()`, in `eval` mode, exports to the program's model."""

    imports: tuple[str, ...]  # `import paddle` is always among them.
    helpers: tuple[str, ...]  # The functions that draw its data.
    layer: str  # The class `Net`.
    specs: str  # `SPECS`, the InputSpec of each argument.
    runs: str  # `RUNS`: for each run, an array for each argument.
    inputs: Mapping[str, str]  # The program's name for each argument, in order.

    @property
    def text(self) -> str:
        parts = ("\n".join(self.imports), *self.helpers, self.layer, f"{self.specs}\n{self.runs}")
        return "\n\n\n".join(parts) + "\n"


def to_source(program: ProgramConfig) -> LayerSource:
    """Its data are exactly the program's. Raises NoNativeForm."""
    held = native(program)
    numbered = len(held.inputs) > 1
    arguments = {name: f"x{n}" if numbered else "x" for n, name in enumerate(held.inputs, start=1)}
    layer = _layer(program, held, arguments)
    specs = [_spec(argument, program.inputs[name]) for name, argument in arguments.items()]
    feeds = [
        f"[{', '.join(_array(name, program.run_inputs(run)[name]) for name in arguments)}]"
        for run in program.runs
    ]
    runs = _listed("RUNS", feeds)
    helpers = tuple(text for call, text in HELPERS.items() if call in layer + runs)
    used = "".join(("paddle. InputSpec", layer, runs, *helpers))
    imports = tuple(line for name, line in IMPORTS.items() if name in used)
    inputs = {argument: name for name, argument in arguments.items()}
    return LayerSource(imports, helpers, layer, _listed("SPECS", specs), runs, inputs)


def _spec(argument: str, tensor: TensorConfig) -> str:
    # Some calls refuse truth values that could have a gradient.
    more = ", stop_gradient=True" if tensor.dtype == "bool" else ""
    return f"InputSpec({literal(tensor.shape)}, {literal(tensor.dtype)}, {literal(argument)}{more})"


def _listed(name: str, items: Sequence[str]) -> str:
    line = f"{name} = [{', '.join(items)}]"
    return (
        line
        if len(line) <= 100
        else "\n".join([f"{name} = [", *(f"    {each}," for each in items), "]"])
    )


def _layer(program: ProgramConfig, held: NativeProgram, arguments: Mapping[str, str]) -> str:
    variables = dict(arguments)
    members = _Members(program, variables)
    last_reads = {name: step for step in held.steps for name in step.op.reads()}
    forward = []
    live: dict[str, str] = {}
    for step in held.steps:
        op, _, form = step
        call = members.call(step)
        # A variable is used again once nothing else needs its tensor.
        for name in op.reads():
            if last_reads[name] is step and name not in program.outputs:
                live.pop(name, None)
        targets = {}
        for slot in (slot for slot in form.results if slot != "?"):
            for name in op.outputs[slot]:
                if name in last_reads or name in program.outputs:
                    variables[name] = live[name] = next(_unused(live))
            targets[slot] = ", ".join(variables.get(name, "_") for name in op.outputs[slot])
        forward.append(f"{form.returned.format_map(targets)} = {call}")
    returned = ", ".join(variables[name] for name in program.outputs)
    if forward[-1].startswith(f"{returned} = "):
        returned = forward.pop().removeprefix(f"{returned} = ")
    lines = ["class Net(nn.Layer):"]
    if members.lines:
        lines += ["    def __init__(self):", f"{INDENT}super().__init__()"]
        lines += [*(INDENT + line for line in members.lines), ""]
    lines.append(f"    def forward({', '.join(['self', *arguments.values()])}):")
    return "\n".join([*lines, *(INDENT + line for line in (*forward, f"return {returned}"))])


def _unused(live: Mapping[str, str]) -> Iterator[str]:
    taken = set(live.values())
    return (name for name in chain("yzuv", (f"t{n}" for n in count(1))) if name not in taken)


class _Members:
    """The weights and sublayers that `__init__` makes, each named after its first use."""

    def __init__(self, program: ProgramConfig, variables: dict[str, str]) -> None:
        self.lines: list[str] = []
        self._weights = program.weights
        self._variables = variables
        self._counts: Counter[str] = Counter()

    def call(self, step: Step) -> str:
        op, node, form = step
        held = form.parameters(node) if form.parameters else {}
        for slot, names in op.inputs.items():
            for name in names:
                if name not in self._variables and all(name != each.name for each in held.values()):
                    role = "weight" if slot.lower() in UNTELLING_SLOTS else slot.lower()
                    self._variables[name] = self._add(role, f"paddle.to_tensor({self._data(name)})")
        if not form.layer:
            return write_call(form.expression, step, self._variables)
        layer = self._add(form.op, write_call(form.layer, step, self._variables))
        for key, tensor in held.items():
            self.lines.append(f"{layer}.{key}.set_value({self._data(tensor.name)})")
        return layer + write_call(form.expression, step, self._variables).removeprefix("layer")

    def _data(self, name: str) -> str:
        return _array(name, self._weights[name])

    def _add(self, role: str, value: str) -> str:
        self._counts[role] += 1
        member = f"self.{role}{self._counts[role]}"
        self.lines.append(f"{member} = {value}")
        return member


def _array(name: str, tensor: TensorConfig) -> str:
    shape, dtype = literal(tensor.shape), literal(tensor.dtype)
    if not math.prod(tensor.shape):
        return f"np.zeros({shape}, {dtype})"
    if tensor.data is None:
        seed = tensor.draw_seed(name)
        if not is_float(tensor.dtype):
            return f"integers({seed}, {shape}, {literal(tensor.whole_range())[1:-1]}, {dtype})"
        more = [] if tuple(tensor.range) == DEFAULT_RANGE else list(map(literal, tensor.range))
        more += [] if tensor.dtype == "float32" else [f"dtype={dtype}"]
        return f"uniform({', '.join([str(seed), shape, *more])})"
    values = tensor.data
    if is_float(tensor.dtype):  # With the digits that its own type needs, not those of a double.
        values = values.astype(str).astype(float)
    if values.size > 1 and values.tobytes() == np.full_like(values, values.flat[0]).tobytes():
        return f"np.full({shape}, {literal(values.flat[0].item())}, {dtype})"
    return f"np.array({literal(values.tolist())}, {dtype})"
