"""A program as the `nn.Layer` that a person would write for it.

Every name in the source is ours, so the program's own names, which may be any text, never
become code.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, dropwhile

import numpy as np

from fuzzsvc.formats.native import NativeProgram, NoNativeForm, Step, native
from fuzzsvc.formats.python_calls import literal, write_call
from fuzzsvc.ir.blocks import Region, nested, wanted_after
from fuzzsvc.ir.program import If, OpConfig, ProgramConfig, While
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
    if program.has_verbatim_ops:
        raise NoNativeForm("no call is known for one of its ops")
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
    forward = _Forward(program, held, dict(arguments))
    statements = forward.function(nested(held.ops), program.outputs)
    lines = ["class Net(nn.Layer):"]
    if forward.members.lines:
        lines += ["    def __init__(self):", f"{INDENT}super().__init__()"]
        lines += [*(INDENT + line for line in forward.members.lines), ""]
    lines.append(f"    def forward({', '.join(['self', *arguments.values()])}):")
    return "\n".join([*lines, *(line and INDENT + line for line in statements)])


class _Forward:
    """An export makes a loop variable of whatever a loop's body assigns to, and that changes what
    passes may fuse. So a block that has intermediates keeps them in a function of its own.
    """

    def __init__(self, program: ProgramConfig, held: NativeProgram, variables: dict[str, str]):
        self.members = _Members(program, variables)
        self._variables = variables
        self._steps = {step.op: step for step in held.steps}
        self._outputs = program.outputs
        self._last_needs = {name: op for op in held.ops for name in op.needs()}
        self._live: dict[str, str] = {}  # Variables of this function and of those around it.
        self._counts: Counter[str] = Counter()

    def function(self, items: Sequence[OpConfig | Region], results: Sequence[str]) -> list[str]:
        """The last statement returns the results."""
        outer, lines = dict(self._live), []
        for item in items:
            if isinstance(item, OpConfig):
                # A variable is used again once nothing else needs its tensor.
                for name in set(item.reads()).difference(outer, results):
                    if self._last_needs[name] is item:
                        self._live.pop(name, None)
                lines.append(self._statement(self._steps[item], results))
            elif isinstance(item.block, While):
                lines += self._loop(item, item.block)
            else:
                lines += self._choice(item, item.block)
        returned = ", ".join(map(self.members.variable, results))
        if lines and lines[-1].startswith(f"{returned} = "):
            returned = lines.pop().removeprefix(f"{returned} = ")
        self._live = outer
        return [*dropwhile("".__eq__, lines), f"return {returned}"]

    def _statement(self, step: Step, results: Sequence[str]) -> str:
        op, _, form = step
        call, targets = self.members.call(step), {}
        for slot in (slot for slot in form.results if slot != "?"):
            for name in op.outputs[slot]:
                if name in self._last_needs or name in results:
                    self._variables[name] = self._live[name] = next(_unused(self._live))
            targets[slot] = ", ".join(self._variables.get(name, "_") for name in op.outputs[slot])
        return f"{form.returned.format_map(targets)} = {call}"

    def _loop(self, region: Region, loop: While) -> list[str]:
        variables = region.variables(wanted_after(region, list(self._steps), self._outputs))
        # An export orders a loop's variables by name.
        counter, targets = self._name("i"), [self._name("state") for _ in variables]
        targets.sort()
        outside = {start: self.members.variable(start) for start in loop.carried}
        inside = dict(zip(loop.carried, targets, strict=False))
        self._variables |= inside
        results = [name for _, name in variables]
        definition, value = self._value("body", region.body(), results, inside.values())
        self._variables |= outside | dict(zip(results, targets, strict=True))
        return [
            *definition,
            *(f"{inside[start]} = {outside[start]}" for start in inside),
            f'{counter} = paddle.zeros([], "int64")',
            f"while {counter} < {loop.trips}:",
            f"    {', '.join(targets)} = {value}",
            f"    {counter} = {counter} + 1",
        ]

    def _choice(self, region: Region, choice: If) -> list[str]:
        condition = self.members.variable(choice.condition)
        (first, then_value), (second, else_value) = (
            self._value("branch", region.body(is_else), region.yields(is_else), ())
            for is_else in (False, True)
        )
        targets = sorted(self._name("result") for _ in choice.alternatives)
        self._variables.update(zip(choice.alternatives, targets, strict=True))
        assignment = f"    {', '.join(targets)} = "
        lines = f"if {condition}:", assignment + then_value, "else:", assignment + else_value
        return [*first, *second, *lines]

    def _value(
        self,
        role: str,
        items: Sequence[OpConfig | Region],
        results: Sequence[str],
        arguments: Iterable[str],
    ) -> tuple[list[str], str]:
        """An expression for a block's results, after the function that it calls, if any."""
        lines = self.function(items, results)
        if len(lines) == 1:
            return [], lines[0].removeprefix("return ")
        call = f"{self._name(role)}({', '.join(arguments)})"
        return ["", f"def {call}:", *(line and f"    {line}" for line in lines), ""], call

    def _name(self, role: str) -> str:
        self._counts[role] += 1
        return f"{role}{self._counts[role]}"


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
                if all(name != each.name for each in held.values()):
                    self.variable(
                        name, "weight" if slot.lower() in UNTELLING_SLOTS else slot.lower()
                    )
        if not form.layer:
            return write_call(form.expression, step, self._variables)
        layer = self._add(form.op, write_call(form.layer, step, self._variables))
        for key, tensor in held.items():
            self.lines.append(f"{layer}.{key}.set_value({self._data(tensor.name)})")
        return layer + write_call(form.expression, step, self._variables).removeprefix("layer")

    def variable(self, name: str, role: str = "weight") -> str:
        if name not in self._variables:
            self._variables[name] = self._add(role, f"paddle.to_tensor({self._data(name)})")
        return self._variables[name]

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
