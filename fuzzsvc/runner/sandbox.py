"""Runs programs through Paddle's predictor, in child processes that may die."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from fuzzsvc.ir.pipelines import LEGACY, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.runner import logs
from fuzzsvc.runner.encoding import encode, spellings
from fuzzsvc.runner.inventory import Inventory, take_inventory
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.processes import Child, ChildDied, SandboxError, Template, shared_template
from fuzzsvc.runner.wire import unpack

__all__ = ["Outcome", "Sandbox", "SandboxError", "traces_of"]

HANDLER = "fuzzsvc.runner.child.execute:handle"
TIME_LIMIT = 30.0
# oneDNN's caches and the allocator only grow. A new child costs about as much as three programs.
CALLS_PER_CHILD = 300
# glibc then fills new memory with 0x4B, which reads as 1.3e7: a result never written shows.
POISON = 0xB4


class Sandbox:
    """The reference has a child to itself, so that no oneDNN kernel can damage its memory or
    leave the right answer lying in a buffer.
    """

    def __init__(self, python: str | None = None) -> None:
        self._python = python
        self._template = self._start()
        self._children: dict[str, Child] = {}
        self._calls: dict[str, int] = {}
        self._traces: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for lane in list(self._children):
            self.retire(lane)
        if self._python:
            self._template.close()

    @cached_property
    def inventory(self) -> Inventory:
        try:
            build = self._ask({"action": "describe"}, "inventory", TIME_LIMIT)[0]
            return take_inventory(build, lambda *both: self.run(*both, lane="inventory"))
        finally:
            self.retire("inventory")

    @property
    def environment(self) -> dict[str, Any]:
        return self.inventory.environment

    def run(
        self,
        program: ProgramConfig,
        pipeline: Pipeline,
        *,
        lane: str = "search",
        fresh: bool = False,
        printed: Sequence[str] = (logs.LAST_PIR_PASS,),
        backtrace: bool = False,
        poison: bool = False,
        time_limit: float = TIME_LIMIT,
    ) -> Outcome:
        """Programs in one lane share a child until it dies or is retired.

        With `poison`, no earlier program has left a right answer in memory or a kernel in a cache.
        """
        if not pipeline.optimised:
            lane = "reference"
        elif pipeline.statement or _needs_own_process(program):
            fresh = True
        if fresh or backtrace:
            lane = "fresh"
        traces = traces_of(program) if pipeline.optimised else ""
        if self._traces.get(lane, "") != traces:
            self.retire(lane)
        self._traces[lane] = traces
        options = {"action": "run", "printed": list(printed), "backtrace": backtrace}
        options |= {"poison": POISON * poison, "forget": poison and self.calls_made(lane) > 0}
        options["shared"] = lane != "fresh"
        started = time.monotonic()
        try:
            for earlier in program.earlier if pipeline.optimised else ():
                self._ask(encode(earlier, pipeline) | options, lane, time_limit)
            reply, log = self._ask(encode(program, pipeline) | options, lane, time_limit)
        except ChildDied as death:
            outcome = Outcome(signal=death.signal, hung=not death.signal, log=death.output)
        else:
            calls = [list(map(unpack, call)) for call in reply.get("calls", ())]
            outcome = Outcome(calls, reply.get("error"), reply.get("stage"), log=log)
        outcome.seconds = time.monotonic() - started
        if lane == "fresh":
            self.retire(lane)
        return outcome

    def graph(
        self,
        program: ProgramConfig,
        pipeline: Pipeline,
        at_pass: str | None = None,
        before: bool = False,
    ) -> dict[str, Any] | None:
        """Ops and shapes after all passes, or around one. None if Paddle does not get that far."""
        if pipeline.pir:
            names = spellings([at_pass or logs.LAST_PIR_PASS])
            log = self.run(program, pipeline, fresh=True, printed=names).log
            moment = "before" if before else "after"
            graphs = (logs.pir_graph(log, f"{moment} {name}") for name in names)
            return next(filter(None, graphs), None)
        request = encode(program, pipeline)
        request |= {"action": "legacy_graph", "pass": at_pass, "before": before}
        with suppress(ChildDied):
            graph: dict[str, Any] | None = self._ask(request, "graphs", TIME_LIMIT)[0]
            return graph
        return None

    def model(self, program: ProgramConfig) -> tuple[bytes, bytes]:
        """The contents of the .pdmodel and .pdiparams files."""
        request = encode(program, LEGACY) | {"action": "model"}
        files: tuple[bytes, bytes] = self._ask(request, "reference", TIME_LIMIT)[0]
        return files

    def run_script(self, script: str, time_limit: float) -> tuple[int | None, str]:
        """The exit status and output of one of our reproduction scripts."""
        try:
            return self._ask({"action": "script", "script": script}, "fresh", time_limit)
        except ChildDied as death:
            return None, death.output
        finally:
            self.retire("fresh")

    def calls_made(self, lane: str) -> int:
        """By the lane's present child."""
        return self._calls.get(lane, 0)

    def retire(self, lane: str) -> None:
        self._calls.pop(lane, None)
        if child := self._children.pop(lane, None):
            child.close()

    def _start(self) -> Template:
        return Template(self._python) if self._python else shared_template()

    def _ask(self, request: dict[str, Any], lane: str, time_limit: float) -> tuple[Any, str]:
        if self._children and not self._template.alive:  # Killed from outside, with its children.
            self.close()
            self._template = self._start()
        if self.calls_made(lane) >= CALLS_PER_CHILD:
            self.retire(lane)
        if lane not in self._children:
            self._children[lane] = self._template.fork(HANDLER)
        child = self._children[lane]
        self._calls[lane] = self.calls_made(lane) + 1
        try:
            return child.call(request, time_limit), child.output
        except BaseException:
            self.retire(lane)
            raise


def _needs_own_process(program: ProgramConfig) -> bool:
    """These are about what else has happened in the process."""
    return bool(program.earlier) or any(run.fresh_thread for run in program.runs)


def traces_of(program: ProgramConfig) -> str:
    """The settings that outlive a predictor. Only programs with the same may share a process."""
    settings = program.settings
    cache = "cache" if settings.cache_capacity else ""
    threads = "threads" if settings.math_threads > 1 else ""
    return " ".join(filter(None, (settings.instruction_set, cache, threads)))
