"""A stand-in for `runner.sandbox.Sandbox` that needs no Paddle and has only the faults it is given.

It computes with the ops' NumPy references, so triage and search can be held to a known truth.
"""

import json
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from random import Random

from fuzzsvc.ir.pipelines import BY_NAME, PIPELINES
from fuzzsvc.ir.writing import to_json
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.runner.inventory import PROBE, Inventory
from fuzzsvc.runner.outcome import Outcome
from tests.standin import passes, script
from tests.standin.config import VERSION, Config
from tests.standin.graph import ONEDNN_OPS
from tests.standin.planting import Died, Raised
from tests.standin.predictor import Predictor, by_op_type

ENVIRONMENT = {
    "paddle_version": VERSION,
    "paddle_commit": "stand-in",
    "onednn_version": "3.6.2",
    "cpu": "stand-in",
    "instruction_set": "AVX512_CORE",  # With bf16, which it computes as fp32, but without int8.
    "supports_bf16": True,
}


class StandIn:
    def __init__(self, faults=(), seed=0, delay=0.0):
        """Each call takes `delay` seconds more. The seed decides when a flaky fault shows."""
        self.faults, self.delay, self.environment = tuple(faults), delay, ENVIRONMENT
        self.runs = 0
        self.fired = Counter()  # The runs in which each fault had an effect, by its name.
        with_bf16 = replace(PROBE, precision="bf16")
        listed = {name: [*passes.listed(Config.of(with_bf16, BY_NAME[name]))] for name in PIPELINES}
        self.inventory = Inventory(ENVIRONMENT, listed, sorted(ONEDNN_OPS))
        self._table, self._random = by_op_type(self.faults), Random(seed)
        self._calls, self._stop = Counter(), lambda: False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._calls.clear()

    @contextmanager
    def until(self, stop):
        earlier, self._stop = self._stop, stop
        try:
            yield
        finally:
            self._stop = earlier

    def run(self, program, pipeline, *, lane="search", fresh=False, backtrace=False, **_):
        outcome = self._predict(program, Config.of(program, pipeline), backtrace)
        if pipeline.optimised and not (fresh or backtrace):
            self._calls[lane] += 1
            if outcome.signal or outcome.hung:
                self.retire(lane)
        return outcome

    def measure(self, program, pipeline, how, time_limit):
        """Only `CostlyStandIn` has readings."""
        return Outcome()

    def graph(self, program, pipeline, at_pass=None, before=False):
        self._wait()
        config = Config.of(program, pipeline)
        order = list(passes.listed(config))
        later = order[order.index(at_pass) + (not before) :] if at_pass in order else ()
        predictor = Predictor(program, config, self._table, lambda _: True)
        try:
            predictor.load(stop=later.__contains__)
        except (Raised, Died):
            return None
        ops = [
            {
                "type": kernel.name,
                "inputs": [
                    name
                    for op in kernel.ops
                    for name in op.config.reads()
                    if not (op.head and name == op.head.output)
                ],
                "outputs": list(kernel.ops[-1].config.writes()),
            }
            for kernel in predictor.graph.kernels()
        ]
        return {"ops": ops, "shapes": {n: list(v.shape) for n, v in predictor.graph.values.items()}}

    def model(self, program, pipeline=None):
        """Its model format is program JSON, which holds the weights too."""
        return json.dumps(to_json(program)).encode(), b""

    def run_script(self, text, time_limit):
        return script.run_script(text, self._predict)

    def calls_made(self, lane):
        return self._calls[lane]

    def retire(self, lane):
        self._calls.pop(lane, None)

    def faults_in(self, program, pipeline):
        """The truth: the names of those that have an effect, or of the one that ends the run."""
        predictor = Predictor(program, Config.of(program, pipeline), self._table, lambda _: True)
        predictor.outcome()
        return {each.name for each in predictor.fired}

    def _predict(self, program, config, backtrace=False):
        started = time.monotonic()
        self._wait()
        shows = cache(lambda fault: self._random.random() < fault.chance)
        predictor = Predictor(program, config, self._table, shows)
        outcome = predictor.outcome(backtrace)
        outcome.model_format = "translated" if config.pir else "legacy"  # It has no native models.
        self.runs += 1
        self.fired.update({each.name for each in predictor.fired})
        outcome.seconds = time.monotonic() - started
        return outcome

    def _wait(self):
        if self._stop():
            raise OutOfTime
        if self.delay:
            time.sleep(self.delay)
