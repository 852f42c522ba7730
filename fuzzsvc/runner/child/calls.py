"""Calls predictors. Reproduction scripts are made of these functions too."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable
from concurrent import futures
from typing import Any


def call(predictor: Any, feeds: dict[str, Any]) -> list[Any]:
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    predictor.run()
    return [
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    ]


def call_all(predictors: list[Any], runs: Iterable[Any]) -> list[list[Any]]:
    """Every call's outputs: run by run, and within a run predictor by predictor."""
    calls: list[list[Any]] = []
    for feeds, lods, fresh_thread in runs:
        for predictor in predictors:
            for name in lods.keys() & predictor.get_input_names():
                predictor.get_input_handle(name).set_lod(lods[name])
        answers = (call(predictor, feeds) for predictor in predictors)
        calls += in_fresh_thread(answers) if fresh_thread else answers
    return calls


def in_fresh_thread(answers: Iterable[Any]) -> list[Any]:
    with futures.ThreadPoolExecutor(1) as thread:
        task = thread.submit(threading.get_native_id).result()
        results = thread.submit(list, answers).result()
    while os.path.exists(f"/proc/self/task/{task}"):  # `join` does not wait for C++ destructors.
        time.sleep(0.0002)
    return results
