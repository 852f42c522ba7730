"""Loads and runs a program as Paddle's predictor does, and logs it in Paddle's words."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.life_cycle import called_runs, plainly_used
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.ops.declaration import Signature
from fuzzsvc.ops.inference import infer_op
from fuzzsvc.ops.reference import evaluate_op
from fuzzsvc.runner import backtraces, logs, sources
from fuzzsvc.runner.outcome import Outcome
from tests.standin import passes
from tests.standin.graph import Graph
from tests.standin.planting import Died, Raised, check_error

INFERMETA = "paddle/phi/infermeta/multiary.cc"


class Run(NamedTuple):
    signatures: dict
    values: dict
    nodes: list


@lru_cache(maxsize=8)  # Triage runs one program on many pipelines.
def right_runs(program):
    weights = {name: each.values(name) for name, each in program.weights.items()}
    runs = []
    for run, feeds in zip(program.runs, program.feeds(), strict=True):
        leaves = {**program.run_inputs(run), **program.weights}
        signatures = {
            name: Signature(each.shape, each.dtype, each.lod, each, None, name)
            for name, each in leaves.items()
        }
        values = feeds | weights
        nodes = [_compute(op, signatures, values) for op in program.ops]
        runs.append(Run(signatures, values, nodes))
    return runs


def _compute(op, signatures, values):
    """Adds the op's results to both, and gives its node."""
    try:
        written = infer_op(op, signatures)
        signatures.update(written)
        for name, each in evaluate_op(op, signatures, values).items():
            values[name] = each.astype(signatures[name].dtype)
    except (InvalidProgram, LookupError, ValueError) as error:
        line = 100 + sum(op.type.encode())  # Each op has checks of its own.
        raise check_error(f"{op.type}: {error}", INFERMETA, line) from None
    return next(iter(written.values())).producer


def by_op_type(faults):
    table = defaultdict(list)
    for fault in faults:
        for op_type in fault.ops.split() or [""]:
            table[op_type].append(fault)
    return dict(table)


class Predictor:
    def __init__(self, program, config, faults, shows):
        """`faults` are by op type. `shows` decides whether one that is met has an effect."""
        self.graph, self.log = Graph(unrolled(program), config), []
        self.fired = []  # The faults that changed a result, or the one that ended it all.
        self._faults, self._shows = faults, shows

    @np.errstate(all="ignore")
    def outcome(self, backtrace=False):
        program, stage = self.graph.program, "load"
        called = called_runs(program if self.graph.config.optimised else plainly_used(program))
        try:
            self.load()
            stage = "run"
            self.log.append(logs.RUNNING)
            self.graph.runs.clear()
            results = list(map(self._run, right_runs(program)))
            outcome = Outcome([results[run] for run in called], runs=called)
        except Raised as error:
            outcome = Outcome(error=str(error), stage=stage)
        except Died as death:
            outcome = Outcome(signal=death.signal, hung=not death.signal)
            self.log += _stack(death.function) if backtrace else ()
        outcome.log = "\n".join(self.log) + "\n"
        return outcome

    def load(self, stop=lambda name: False):
        graph, config = self.graph, self.graph.config
        graph.enter(right_runs(graph.program)[0])
        careless = [
            f for own in self._faults.values() for f in own if f.overlooks and f.is_in(config)
        ]
        for name, rewrite in passes.listed(config).items():
            if stop(name):
                return
            self.log.append(f"--- Running {'PIR' if config.pir else 'IR'} pass [{name}]")
            if not rewrite:
                passes.place(graph, name)
                continue
            overlooked = {each for f in careless if rewrite in f.passes for each in f.overlooks}
            if rewrite.apply(graph, overlooked):
                for op in (op for op in graph.ops if op.rewritten_by == name):
                    self._strike(op, while_loading=True)
                self.log.append("--- detected 1 subgraphs")
        if config.pir:
            self.log.append(f"--- IRPrinting on builtin.module after {logs.LAST_PIR_PASS} pass")
            for kernel in graph.kernels():
                dialect = "onednn_kernel" if kernel.onednn else "pd_kernel"
                name = sources.kernel_name(kernel.name, legacy=True)
                self.log.append(f'    (%1) = "{dialect}.phi_kernel" () {{kernel_name:"{name}"}}')

    def _run(self, run):
        graph = self.graph
        graph.enter(run)
        values = graph.values
        for kernel in graph.kernels():
            if not graph.config.pir:
                key = f"expected_kernel_key:library_type[{'MKLDNN' if kernel.onednn else 'PLAIN'}]"
                self.log.append(f"I0101 op type:{kernel.name}, {key}")
            for op in kernel.ops:
                spoilt = [
                    name for name in op.config.reads() if values[name] is not run.values[name]
                ]
                if spoilt and not self._recompute(op, spoilt, run):
                    continue  # The faults are stated for the shapes of a valid program.
                self._strike(op, while_loading=False)
        return [values[name] for name in graph.program.outputs]

    def _recompute(self, op, spoilt, run):
        """Whether the operands have kept their shapes and types."""
        values, signatures = self.graph.values, dict(run.signatures)
        actual = {name: (values[name].shape, values[name].dtype.name) for name in spoilt}
        changed = {n: Signature(*each) for n, each in actual.items() if each != signatures[n][:2]}
        _compute(op.config, signatures | changed, values)
        return not changed

    def _strike(self, op, while_loading):
        values = self.graph.values
        for fault in (*self._faults.get(op.type, ()), *self._faults.get("", ())):
            if fault.while_loading == while_loading and fault.meets(op) and self._shows(fault):
                before, earlier, self.fired = dict(values), self.fired, [fault]
                wrong = np.asarray(fault.effect(op))
                values[op.output] = wrong
                differs = any(_differ(each, before[name]) for name, each in values.items())
                self.fired = earlier + [fault] * differs
                if wrong.shape != op.result.shape:
                    return


def _differ(first, second):
    return first is not second and (
        (first.shape, first.dtype, first.tobytes())
        != (second.shape, second.dtype, second.tobytes())
    )


def _stack(function):
    """As glibc prints it. The first two frames are the signal handler's."""
    names = function.split("::") if function else ()
    symbol = f"_ZN{''.join(f'{len(name)}{name}' for name in names)}Ev" if names else ""
    frames = ["libc.so.6(+0x10)[0x1]"] * 2 + [f"/paddle/libphi.so({symbol}+0x10)[0x1]"]
    return [backtraces.HEADING, *frames]
