"""How a planted fault is stated, and what it can do to the op that meets it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.reference import evaluate_op
from fuzzsvc.runner import sources
from tests.standin.passes import Pass


class Raised(Exception):
    """A C++ exception. Its text is what Python's side gets."""


class Died(Exception):
    def __init__(self, signal, function=""):
        self.signal, self.function = signal, function  # No signal: it hangs.


@dataclass(frozen=True, eq=False)
class Planted:
    name: str
    target: str  # One of the default targets that reaches it.
    ops: str  # The types of the op that meets it; of a pattern, the last. Empty: any.
    when: Callable  # Given that op.
    effect: Callable  # Given that op, it raises, or returns the op's wrong result.
    # The conditions that a right diagnosis states, as "kind subject value". Equally good
    # descriptions of one are parted by " | ".
    needs: tuple[str, ...] = ()
    implies: tuple[str, ...] = ()  # Also true of every program that fails, so not false.
    site: str = "kernel"  # Or "plain kernel", "pass", "executor", "translator".
    kernels: str = ""  # Those at fault, if not the op's own.
    passes: tuple[Pass, ...] = ()
    overlooks: frozenset[str] = field(default_factory=frozenset)  # Precautions of those passes.
    pipelines: str = "legacy pir"
    while_loading: bool = False
    chance: float = 1.0  # That it shows in a process.

    def is_in(self, config):
        return ("pir" if config.pir else "legacy") in self.pipelines

    def meets(self, op):
        kernel, config = op.kernel, op.graph.config
        if self.site == "pass":
            reached = op.rewritten_by and any(
                op.rewritten_by == p.name(config) for p in self.passes
            )
        elif self.site == "translator":
            reached = config.pir
        else:  # A post-op does not run its own kernel.
            reached = op is kernel.main and kernel.onednn == (self.site != "plain kernel")
        return bool(reached and self.is_in(config) and self.when(op))


def garbage(op):
    """Each element is read from the wrong place. Nothing shows in a tensor of one element."""
    right = op.graph.values[op.output]
    return np.roll(right, 1 + right.size // 3) if right.size > 2 else np.flip(right)


def unwritten(op):
    """What poisoned memory reads as."""
    return np.full_like(op.graph.values[op.output], 1.3e7)


def recomputed(op, values=(), **changes):
    """With other operands, attributes or slots, for which the shapes must stay the same."""
    graph = op.graph
    config, signatures = replace(op.config, **changes), graph.runs[-1].signatures
    results = evaluate_op(config, signatures, graph.values | dict(values))
    return results[op.output].astype(op.result.dtype)


def ignoring(*names):
    """Attributes keep their defaults, and optional operands are not read."""

    def effect(op):
        defaults = DECLARATIONS[op.type].defaults
        attrs = {**op.config.attrs, **{name: defaults[name] for name in names if name in defaults}}
        inputs = {slot: own for slot, own in op.config.inputs.items() if slot not in names}
        return recomputed(op, attrs=attrs, inputs=inputs)

    return effect


def check_error(text, path, line):
    return Raised(f"ValueError: (InvalidArgument) {text} (at /paddle/{path}:{line})")


def failed_check(text, line, path=None):
    """By default in the file of the guilty pass or kernel."""

    def effect(op):
        kernel = sources.kernel_name(op.kernel.name, legacy=True)
        own = op.head and sources.pass_source(op.rewritten_by, op.graph.config.pir)
        source = path or own or sources.kernel_source(kernel, onednn=True)
        raise check_error(text.format(shape=list(op.result.shape)), source, line)

    return effect


def onednn_error(primitive):
    """It has no line, and PIR loses even its text."""

    def effect(op):
        text = f"could not create a primitive descriptor for {primitive}"
        raise Raised(f"RuntimeError: {'std::exception' if op.graph.config.pir else text}")

    return effect


def dies(function="", signal="SIGSEGV"):
    def effect(_):
        raise Died(signal, function)

    return effect


def either(test, then, otherwise):
    return lambda op: (then if test(op) else otherwise)(op)
