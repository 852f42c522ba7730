"""Runs programs through Paddle's predictor, in child processes that may die."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

from fuzzsvc.ir.life_cycle import called_runs
from fuzzsvc.ir.pipelines import LEGACY, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.runner import logs
from fuzzsvc.runner.encoding import (
    SavedRuns,
    encode,
    encode_saved,
    model_format,
    spellings,
    with_plain_names,
)
from fuzzsvc.runner.errors import Exhausted, SandboxError
from fuzzsvc.runner.exhaustion import (
    exhaustion_in,
    memory_needed,
    out_of_memory,
    out_of_own_memory,
)
from fuzzsvc.runner.idle_passes import idle_passes
from fuzzsvc.runner.inventory import Inventory, take_inventory
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.processes import USUAL_MEMORY, Child, ChildDied, Template, shared_template
from fuzzsvc.runner.wire import unpack
from fuzzsvc.runner.workload import Measuring, Readings, continued

__all__ = ["Outcome", "Sandbox", "SandboxError", "traces_of"]

HANDLER = "fuzzsvc.runner.child.execute:handle"
SCRIPT_HANDLER = "fuzzsvc.runner.child.scripts:run_script"
TIME_LIMIT, MEASURING_LIMIT = 30.0, 60.0
ATTEMPTS = 3
# oneDNN's caches and the allocator only grow. A new child costs about as much as three programs.
CALLS_PER_CHILD = 300
# glibc then fills new memory with 0x4B, which reads as 1.3e7: a result never written shows.
POISON = 0xB4


class Sandbox:
    """The reference has a child to itself, so that no oneDNN kernel can damage its memory or
    leave the right answer lying in a buffer.

    When memory, threads or disk run out, `run` says so in its outcome; all else raises `Exhausted`.
    """

    def __init__(self, python: str | None = None) -> None:
        self._python = python
        self._template = self._start()
        self._children: dict[str, Child] = {}
        self._calls: dict[str, int] = {}
        self._traces: dict[str, str] = {}
        self._stop: Callable[[], bool] = lambda: False
        self._memory = USUAL_MEMORY  # That the child last called could take.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for lane in list(self._children):
            self.retire(lane)
        if self._python:
            self._template.close()

    @contextmanager
    def until(self, stop: Callable[[], bool]) -> Iterator[None]:
        """Within this, a call does not wait once `stop()` is true, but raises `OutOfTime`."""
        earlier, self._stop = self._stop, stop
        try:
            yield
        finally:
            self._stop = earlier

    @cached_property
    def inventory(self) -> Inventory:
        try:
            return take_inventory(self._build, lambda *both: self.run(*both, lane="inventory"))
        finally:
            self.retire("inventory")

    @cached_property
    def _build(self) -> dict[str, Any]:
        try:
            build: dict[str, Any] = self._ask({"action": "describe"}, "build", TIME_LIMIT)[0]
            return build
        finally:
            self.retire("build")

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
        Passes that have nothing to match are left out. Scripts and saved models run them all.
        """
        if not pipeline.optimised:
            lane = "reference"
        elif pipeline.statement or _needs_own_process(program):
            fresh = True
        if fresh or backtrace:
            lane = "fresh"
        if lane not in ("reference", "inventory"):
            listed = self.inventory.passes.get(pipeline.name, ())
            pipeline = pipeline.without(idle_passes(program, listed))
        traces = traces_of(program) if pipeline.optimised else ""
        if self._traces.get(lane, "") != traces:
            self.retire(lane)
        self._traces[lane] = traces
        options = {"action": "run", "printed": list(printed), "backtrace": backtrace}
        options |= {"poison": POISON * poison, "forget": poison and self.calls_made(lane) > 0}
        options["shared"] = lane != "fresh"
        outcome = self._attempt(program, pipeline, options, lane, time_limit)
        if outcome.completed:
            return outcome
        # Sizing a program costs as much as running a small one, so only those that fail are sized.
        needed = memory_needed(program)
        if outcome.exhausted or needed > self._memory:
            self.retire(lane)
            options |= {"shared": False, "forget": False}
            memory = USUAL_MEMORY + needed
            outcome = self._attempt(program, pipeline, options, "fresh", time_limit, memory)
        if not outcome.completed and needed > self._memory:
            # Not all code checks its allocations, and PIR hides the text of oneDNN's errors.
            outcome.exhausted = out_of_memory(self._memory)
        elif outcome.hung and not pipeline.optimised:
            outcome.exhausted = _too_slow(time_limit)
        return outcome

    def run_saved(
        self,
        saved: SavedRuns,
        pipeline: Pipeline,
        time_limit: float,
        memory: int,
        *,
        sample: int | None = None,
        timed: bool = False,
    ) -> Outcome:
        """In a fresh process. It gives at most `sample` elements of an output, or only the time."""
        request = encode_saved(saved, pipeline) | {"action": "run", "printed": []}
        request |= {"poison": POISON * (not timed), "forget": False, "shared": False}
        request |= {"sample": sample, "timed": timed}
        if timed:
            request["statement"] = f"{pipeline.statement}\nconfig.disable_glog_info()"
        outcome = self._outcome(request, "fresh", time_limit, memory)
        outcome.model_format = saved.loaded_as(pipeline)
        if outcome.hung and not pipeline.optimised:
            outcome.exhausted = _too_slow(time_limit)
        return outcome

    def measure(
        self, program: ProgramConfig, pipeline: Pipeline, how: Measuring, time_limit: float
    ) -> Outcome:
        """A native model's workload, with oneDNN and without, in one fresh and quiet process."""
        start, growth = continued(with_plain_names(program))
        both = pipeline, pipeline.without_onednn()
        sides: list[Any] = [self._encode(start, each) | {"printed": []} for each in both]
        request = {"action": "measure", "sides": sides, "growth": growth, **how._asdict()}
        outcome = self._outcome(request, "fresh", time_limit, USUAL_MEMORY)
        if outcome.hung:
            outcome.exhausted = Exhausted("time", f"a measurement may take {time_limit:g} s")
        return outcome

    def _attempt(
        self,
        program: ProgramConfig,
        pipeline: Pipeline,
        options: dict[str, Any],
        lane: str,
        time_limit: float,
        memory: int = USUAL_MEMORY,
    ) -> Outcome:
        request = self._encode(program, pipeline) | options
        time_limit *= len(request["programs"])
        outcome = self._outcome(request, lane, time_limit, memory)
        outcome.model_format = model_format(program, pipeline)
        outcome.runs = called_runs(program) if pipeline.optimised else ()
        if outcome.hung and outcome.ended_in_other:  # No reference says what it needs.
            outcome.exhausted = Exhausted("time", f"its other programs may take {time_limit:g} s")
        return outcome

    def _outcome(
        self, request: dict[str, Any], lane: str, time_limit: float, memory: int
    ) -> Outcome:
        started = time.monotonic()
        try:
            reply, log = self._ask(request, lane, time_limit, memory)
        except ChildDied as death:
            outcome = Outcome(signal=death.signal, hung=not death.signal, log=death.output)
        except Exhausted as exhausted:
            outcome = Outcome(exhausted=exhausted.with_traceback(None))  # Frames hold tensors.
        except MemoryError:
            outcome = Outcome(exhausted=out_of_own_memory())
        else:
            calls = [list(map(unpack, call)) for call in reply.get("calls", ())]
            outcome = Outcome(calls, reply.get("error"), reply.get("stage"), log=log)
            outcome.run_seconds = reply.get("run_seconds")
            outcome.readings = Readings(*reply["readings"]) if "readings" in reply else None
        outcome.log = logs.without_others(outcome.log)
        outcome.seconds = time.monotonic() - started
        if not (outcome.completed or outcome.exhausted):
            outcome.exhausted = exhaustion_in(outcome.output, outcome.signal, self._memory)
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
            outcome = self.run(program, pipeline, fresh=True, printed=names)
            moment = "before" if before else "after"
            graphs = (logs.pir_graph(outcome.log, f"{moment} {name}") for name in names)
            found = next(filter(None, graphs), None)
            if outcome.exhausted and not found:
                raise outcome.exhausted
            return found
        request = self._encode(program, pipeline)
        request |= {"action": "legacy_graph", "pass": at_pass, "before": before}
        with suppress(ChildDied):
            graph: dict[str, Any] | None = self._ask_with_files(request, "graphs", TIME_LIMIT)[0]
            return graph
        return None

    def model(self, program: ProgramConfig, pipeline: Pipeline = LEGACY) -> tuple[bytes, bytes]:
        """The `.json` or `.pdmodel` that the pipeline loads, and the `.pdiparams`."""
        request = self._encode(program, pipeline)
        request["action"] = "model"
        files: tuple[bytes, bytes] = (
            request["programs"][0]["native"] or self._ask(request, "reference", TIME_LIMIT)[0]
        )
        return files

    def run_script(self, script: str, time_limit: float) -> tuple[int | None, str]:
        """The exit status and output of one of our reproduction scripts."""
        try:
            status, output = self._ask_with_files({"script": script}, "script", time_limit)
        except ChildDied as death:
            status, output = None, death.output
        finally:
            self.retire("script")
        if status != 0 and (exhausted := exhaustion_in(output, None, self._memory)):
            raise exhausted
        return status, output

    def calls_made(self, lane: str) -> int:
        """By the lane's present child."""
        return self._calls.get(lane, 0)

    def retire(self, lane: str) -> None:
        self._calls.pop(lane, None)
        if child := self._children.pop(lane, None):
            child.close()

    def _encode(self, program: ProgramConfig, pipeline: Pipeline) -> dict[str, Any]:
        on_pir = pipeline.pir or program.has_verbatim_ops
        return encode(program, pipeline, self._build["version"] if on_pir else "")

    def _start(self) -> Template:
        return Template(self._python) if self._python else shared_template()

    def _ask_with_files(
        self, request: dict[str, Any], lane: str, time_limit: float
    ) -> tuple[Any, str]:
        self._child(lane, USUAL_MEMORY).folder.require_space()
        return self._ask(request, lane, time_limit)

    def _ask(
        self, request: dict[str, Any], lane: str, time_limit: float, memory: int = USUAL_MEMORY
    ) -> tuple[Any, str]:
        """A child that loses its template or its folder meanwhile is replaced, and asked again."""
        for attempts_left in reversed(range(ATTEMPTS)):
            child = self._child(lane, memory)
            self._calls[lane] = self.calls_made(lane) + 1
            self._memory = child.memory
            try:
                reply = child.call(request, time_limit, self._stop)
            except BaseException as error:
                self.retire(lane)
                if child.usable or not isinstance(error, ChildDied | SandboxError):
                    raise self._explained(error) from None
            else:
                if child.usable or not attempts_left:
                    return reply, child.output
        raise SandboxError("the sandbox keeps losing its process or its temporary folder")

    def _explained(self, error: BaseException) -> BaseException:
        """A handler's traceback may only say that something ran out."""
        is_traceback = type(error) is SandboxError
        return (is_traceback and exhaustion_in(str(error), None, self._memory)) or error

    def _child(self, lane: str, memory: int) -> Child:
        child = self._children.get(lane)
        if child and child.usable and self.calls_made(lane) < CALLS_PER_CHILD:
            return child
        self.retire(lane)
        handler = SCRIPT_HANDLER if lane == "script" else HANDLER
        try:
            child = self._template.fork(handler, memory)
        except SandboxError:
            if self._template.alive:
                raise
            self._template.close()  # Killed from outside, or unable to start: the next will say.
            self._template = self._start()
            child = self._template.fork(handler, memory)
        self._children[lane] = child
        return child


def _too_slow(time_limit: float) -> Exhausted:
    return Exhausted("time", f"the plain CPU run may take {time_limit:g} s")


def _needs_own_process(program: ProgramConfig) -> bool:
    """These are about what else has happened in the process."""
    return bool(program.earlier or program.steps) or any(run.fresh_thread for run in program.runs)


def traces_of(program: ProgramConfig) -> str:
    """The settings that outlive a predictor. Only programs with the same may share a process."""
    settings = program.settings
    cache = "cache" if settings.cache_capacity else ""
    threads = "threads" if settings.math_threads > 1 else ""
    return " ".join(filter(None, (settings.instruction_set, cache, threads)))
