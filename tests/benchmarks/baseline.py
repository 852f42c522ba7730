"""Does for each program what Paddle's auto-scan harness does, as the yardstick for speed.

The harness serialises weights by running an executor with `save_combine`, makes one predictor for
each side, dumps the IR after every pass into a folder that it makes anew, and compares.
"""

import os
import shutil
import time

import numpy as np


def check(program):
    """The CPU seconds that one encoded program takes. Runs in a child that has imported Paddle."""
    import paddle

    from fuzzsvc.runner.child.execute import call
    from fuzzsvc.runner.child.model import build
    from fuzzsvc.runner.wire import unpack

    os.environ.pop("ONEDNN_VERBOSE", None)  # The harness records no coverage.
    started = time.process_time()
    paddle.enable_static()
    with paddle.pir_utils.OldIrGuard():
        model, _ = build(program["program"])
        parameters = saved_weights(
            paddle, {name: unpack(each) for name, each in program["program"]["weights"].items()}
        )
        results = []
        for onednn in (False, True):
            shutil.rmtree("cache", ignore_errors=True)
            config = paddle.inference.Config()
            config.switch_ir_debug(True)
            config.set_optim_cache_dir("cache")
            config.disable_glog_info()
            config.switch_ir_optim(onednn)
            if not onednn:
                config.disable_mkldnn()
            elif program["passes"] is not None:
                config.pass_builder().set_passes(program["passes"])
            config.set_model_buffer(model, len(model), parameters, len(parameters))
            outputs = call(paddle.inference.create_predictor(config), program["runs"][0][0])
            results.append([unpack(each) for each in outputs])
    for right, actual in zip(*results, strict=True):
        np.testing.assert_allclose(
            actual, right, atol=np.inf
        )  # The cost matters here, not the verdict.
    return time.process_time() - started


def saved_weights(paddle, weights):
    program = paddle.static.Program()
    block, raw = program.global_block(), paddle.base.core.VarDesc.VarType.RAW
    parameters = [
        block.create_parameter(
            name=name,
            shape=values.shape,
            dtype=values.dtype,
            initializer=paddle.nn.initializer.Assign(values),
        )
        for name, values in sorted(weights.items())
    ]
    saved = block.create_var(type=raw, name="saved", persistable=True)
    block.append_op(
        type="save_combine",
        inputs={"X": parameters},
        outputs={"Y": saved},
        attrs={"file_path": "", "save_to_memory": True},
    )
    scope = paddle.base.Scope()
    with paddle.base.scope_guard(scope):
        paddle.base.Executor(paddle.CPUPlace()).run(program)
        return scope.find_var("saved").get_bytes()
