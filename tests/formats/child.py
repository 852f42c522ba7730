"""Runs in a forked child that has Paddle imported, so that a crash does not end the tests."""

import importlib.util
import sys
import tempfile
from pathlib import Path

import paddle
from paddle import inference


def handle(request):
    action, *arguments = request
    paddle.disable_signal_handler()  # It hangs on a damaged heap.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        return globals()[action](Path(folder).resolve(), *arguments)


def export(folder, source, eager):
    """The two files of a module's `Net`, and if asked what eager mode gives for its `RUNS`."""
    path = folder / "layer.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location("layer", path)
    sys.modules["layer"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    net, unused = module.Net(), module.Net()  # A call may update running statistics.
    net.eval()
    unused.eval()
    calls = [
        [each.numpy() for each in paddle.utils.flatten(net(*map(paddle.to_tensor, run)))]
        for run in (module.RUNS if eager else ())
    ]
    static = paddle.jit.to_static(unused, input_spec=module.SPECS, full_graph=True)
    paddle.jit.save(static, str(folder / "model"))
    weights = folder / "model.pdiparams"
    parameters = weights.read_bytes() if weights.exists() else b""
    return (folder / "model.json").read_bytes(), parameters, calls


def predict(folder, model, parameters, feeds, plain):
    """Each run's outputs, without oneDNN and passes, or with an untouched Config."""
    (folder / "model.json").write_bytes(model)
    if parameters:
        (folder / "model.pdiparams").write_bytes(parameters)
    config = inference.Config(str(folder / "model.json"), str(folder / "model.pdiparams"))
    if plain:
        config.disable_mkldnn()
        config.set_optimization_level(0)
    predictor, calls = inference.create_predictor(config), []
    for feed in feeds:
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(feed[name])
        predictor.run()
        names = predictor.get_output_names()
        calls.append([predictor.get_output_handle(name).copy_to_cpu() for name in names])
    return calls


def release(folder):
    return paddle.__version__
