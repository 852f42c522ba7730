"""What a sandbox child can be asked to do."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import paddle
from paddle import inference
from paddle.base import core

from fuzzsvc.runner import logs
from fuzzsvc.runner.child import backtraces, calls, measuring
from fuzzsvc.runner.child.model import build, legacy_config, read_graph
from fuzzsvc.runner.child.pir_passes import registered_name
from fuzzsvc.runner.wire import pack, sample, unpack

Request = dict[str, Any]
M_MXFAST, M_PERTURB = 1, -6
LIBC = ctypes.CDLL(None)
PRIMITIVES_CACHED = 1024  # oneDNN's default.
LOGGED_CALLS = 2
TIMING_SECONDS, TIMING_ROUNDS = 0.2, 20  # Whichever comes first.


def handle(request: Request) -> Any:
    return ACTIONS[request["action"]](request)


def run(request: Request) -> dict[str, Any]:
    """Takes the steps, and gives the outputs of every call that is judged."""
    if request.get("backtrace"):
        backtraces.install()
    else:
        _die_of_fatal_signals()
    if request["instruction_set"]:
        os.environ["ONEDNN_MAX_CPU_ISA"] = request["instruction_set"]
    LIBC.mallopt(M_PERTURB, request["poison"])
    if request["shared"]:  # Merging glibc's fast bins takes a tenth of a predictor's time.
        LIBC.mallopt(M_MXFAST, 0)
    if request["forget"]:
        forget_primitives()
    stage, answers = "build", list[list[Any]]()
    feeds = [list(map(_unpacked, each["runs"])) for each in request["programs"]]
    names: dict[str, Any] = vars(calls) | {"feeds": feeds, "calls": answers}
    try:
        with config_maker(request) as names["new_config"]:
            for code, stage, judged in request["steps"]:
                if request.get("timed") and stage == "run":
                    _say(logs.RUNNING)
                    return {"run_seconds": time_runs(names["predictor1"], feeds[0])}
                with contextlib.nullcontext() if judged else _unjudged():
                    _say(logs.RUNNING if stage == "run" else logs.LOADING)
                    exec(code, names)
    except Exception as error:
        return {"stage": stage, "error": f"{type(error).__name__}: {error}"}
    finally:
        names.clear()  # It is part of a cycle, which would keep the predictors alive.
    if most := request.get("sample"):
        answers = [[sample(each, most) for each in outputs] for outputs in answers]
    return {"calls": [list(map(pack, outputs)) for outputs in answers]}


def _say(line: str) -> None:
    os.write(2, f"{line}\n".encode())


@contextlib.contextmanager
def _unjudged() -> Iterator[None]:
    _say(logs.OTHER_BEGINS)
    with contextlib.suppress(Exception):
        yield
    _say(logs.OTHER_ENDS)


def time_runs(predictor: Any, runs: list[dict[str, Any]]) -> float:
    """The CPU time of a run, in the quickest round. The first also makes oneDNN's kernels."""
    _onednn_library().dnnl_set_verbose(0)
    rounds: list[float] = []
    while len(rounds) < 2 or (sum(rounds[1:]) < TIMING_SECONDS and len(rounds) < TIMING_ROUNDS):
        started = time.process_time()
        for feeds in runs:
            calls.call(predictor, feeds)
        rounds.append(time.process_time() - started)
    return min(rounds) / len(runs)


def measure(request: Request) -> dict[str, Any]:
    """Readings with oneDNN and without. Only some further calls then log their primitives."""
    _die_of_fatal_signals()
    _onednn_library().dnnl_set_verbose(0)
    runs = list(map(_unpacked, request["sides"][0]["programs"][0]["runs"]))
    feeds = functools.partial(measuring.feeds_of, runs, request["growth"])
    predictors: list[Any] = []

    def create(side: Request) -> Any:
        with config_maker(side) as new_config:
            (config := new_config(0)).disable_glog_info()
            predictors.append(inference.create_predictor(config))
        return predictors[-1]

    try:
        makers = [functools.partial(create, side) for side in request["sides"]]
        readings = getattr(measuring, request["function"])(makers, feeds, *request["arguments"])
        _onednn_library().dnnl_set_verbose(1)
        for _ in range(LOGGED_CALLS):
            calls.call(predictors[0], feeds(0))
    except Exception as error:
        return {"stage": "run", "error": f"{type(error).__name__}: {error}"}
    return {"readings": readings}


def _die_of_fatal_signals() -> None:
    """Paddle's handler allocates, so after heap damage it hangs where it should die."""
    for number in backtraces.FATAL_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def _unpacked(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: unpack(each) for name, each in arrays.items()}


def legacy_model(request: Request) -> tuple[bytes, bytes]:
    return _built(request["programs"][0])


def _built(model: Request) -> tuple[bytes, bytes]:
    return build(model["program"] | {"weights": _unpacked(model["program"]["weights"])})


def forget_primitives() -> None:
    """oneDNN caches kernels for the whole process, so a program may get one made for another."""
    library = _onednn_library()
    for capacity in (0, PRIMITIVES_CACHED):
        library.dnnl_set_primitive_cache_capacity(capacity)


@functools.cache
def _onednn_library() -> ctypes.CDLL:
    mapped = re.findall(r"/.*/lib(?:dnnl|mkldnn)\.so.*", Path("/proc/self/maps").read_text())
    return ctypes.CDLL(mapped[0])


@contextlib.contextmanager
def config_maker(request: Request) -> Iterator[Callable[[int], Any]]:
    """Gives a new Config for the program of a given number."""
    with contextlib.ExitStack() as stack:
        makers = [stack.enter_context(saved_model(each)) for each in request["programs"]]
        yield lambda number: configure(makers[number](), request, number)


@contextlib.contextmanager
def saved_model(model: Request) -> Iterator[Callable[[], Any]]:
    """Gives a maker of Configs that load it. Paddle knows a native model by its file's name."""
    if model.get("files"):
        yield functools.partial(inference.Config, *model["files"])
        return
    if not model["native"]:
        yield functools.partial(legacy_config, *_built(model))
        return
    with tempfile.TemporaryDirectory(dir=".") as folder:
        paths = [Path(folder, name) for name in ("model.json", "model.pdiparams")]
        for path, content in zip(paths, model["native"], strict=True):
            if content:  # Paddle refuses an empty file of weights.
                path.write_bytes(content)
        yield functools.partial(inference.Config, *map(str, paths))


def configure(config: Any, request: Request, number: int = 0) -> Any:
    """Our own statements, which scripts show too, and then the interventions."""
    statements = request["programs"][number]["configuration"]
    exec(statements, {"config": config, "registered_name": registered_name})
    for name in request["deleted"]:
        config.delete_pass(name)
    if request["pir"] and request["printed"]:
        config.switch_ir_debug(True, request["printed"])
    if request["statement"]:  # A workaround of ours, tried just as it is shown.
        exec(request["statement"], {"config": config, "paddle": paddle})
    return config


def legacy_graph(request: Request) -> dict[str, Any] | None:
    """The graph after the passes, or just before or after the last use of one of them."""
    try:
        config = configure(legacy_config(*legacy_model(request)), request)
        passes = list(config.pass_builder().all_passes())
        if request["pass"]:
            passes = passes[: len(passes) - passes[::-1].index(request["pass"]) - request["before"]]
        with tempfile.TemporaryDirectory(dir=".") as folder:
            config.set_optim_cache_dir(folder)
            config.enable_save_optim_model(True)
            for name in set(config.pass_builder().all_passes()) - set(passes):
                config.delete_pass(name)
            config.pass_builder().set_passes(passes)
            inference.create_predictor(config)
            return read_graph(Path(folder, "_optimized.pdmodel").read_bytes())
    except Exception:
        return None


def describe(_: Request) -> dict[str, Any]:
    registered = core._get_all_register_op_kernels()  # type: ignore[attr-defined]
    return {
        "version": paddle.__version__,
        "commit": paddle.version.commit,
        "has_onednn": core.is_compiled_with_mkldnn(),
        "supports_bf16": core.supports_bfloat16(),
        "kernels": sorted(
            name
            for name, keys in registered.items()
            if not name.endswith("_grad") and any(re.search("MKLDNN|ONEDNN", key) for key in keys)
        ),
    }


def warm_up() -> None:
    """Let Paddle fill its registries once, in the template. oneDNN stays untouched."""
    program = {
        "inputs": {"x": ((1,), "float32", 0)},
        "weights": {},
        "ops": [("relu", {"X": ["x"]}, {"Out": ["y"]}, {})],
        "dtypes": {},
        "outputs": ["y"],
    }
    for translated in (False, True)[: 1 + (not paddle.__version__.startswith("2."))]:
        config = legacy_config(*build(program))
        config.disable_mkldnn()
        config.switch_ir_optim(False)
        if translated:
            config.enable_new_ir(True)
            config.enable_new_executor(True)
        inference.create_predictor(config)


ACTIONS = {
    "run": run,
    "measure": measure,
    "legacy_graph": legacy_graph,
    "model": legacy_model,
    "describe": describe,
}
