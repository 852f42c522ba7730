"""Calls predictors. Reproduction scripts are made of these functions too."""

from __future__ import annotations

import os
import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any

import paddle


def load_optimized(saving: Any, loading: Any) -> Any:
    """Takes two Configs of one model."""
    os.makedirs(cache := f"{saving.prog_file()}.cache", exist_ok=True)
    saving.set_optim_cache_dir(cache)
    saving.enable_save_optim_model(True)
    paddle.inference.create_predictor(saving)
    loading.set_optim_cache_dir(cache)
    loading.use_optimized_model(True)
    return paddle.inference.create_predictor(loading)


def call(predictor: Any, feeds: dict[str, Any]) -> list[Any]:
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    predictor.run()
    return [
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    ]


def as_tensors(feeds: list[list[dict[str, Any]]]) -> list[list[dict[str, Any]]]:
    return [[{n: paddle.to_tensor(x) for n, x in run.items()} for run in runs] for runs in feeds]


def call_sharing(predictor: Any, tensors: dict[str, Any]) -> list[Any]:
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).share_external_data(tensors[name])
    predictor.run()
    return [
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    ]


def set_offsets(predictors: list[Any], name: str, offsets: list[list[int]]) -> None:
    for predictor in predictors:
        if name in predictor.get_input_names():
            predictor.get_input_handle(name).set_lod(offsets)


def in_fresh_thread(answers: Iterable[Any]) -> list[Any]:
    with futures.ThreadPoolExecutor(1) as thread:
        task = thread.submit(threading.get_native_id).result()
        results = thread.submit(list, answers).result()
    while os.path.exists(f"/proc/self/task/{task}"):  # `join` does not wait for C++ destructors.
        time.sleep(0.0002)
    return results


def at_once(function: Callable[[Any], Any], predictors: list[Any], rounds: int) -> list[Any]:
    """Each one's rarest answer, which is where a race shows. The threads start and end together."""
    barrier = threading.Barrier(len(predictors))

    def rarest(predictor: Any) -> Iterator[Any]:
        barrier.wait()
        try:
            answers = Counter(pickle.dumps(function(predictor)) for _ in range(rounds))
        finally:
            barrier.wait()
        yield pickle.loads(answers.most_common()[-1][0])

    with futures.ThreadPoolExecutor(len(predictors)) as pool:
        return [each for (each,) in pool.map(in_fresh_thread, map(rarest, predictors))]
