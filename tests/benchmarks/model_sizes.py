"""Diagnoses large models: python -m tests.benchmarks.model_sizes FOLDER [NAME...]

Each gives wrong values near its end, which costs most to find. FOLDER keeps the exports.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from fuzzsvc.runner.sandbox import Sandbox
from tests.benchmarks.models import in_all_processes, print_table, survey

HEADINGS = "Model", "Ops", "MB", "Verdict, s", "All, s", "Findings", "Memory added, MB"
NETS = {
    "ResNet-50": "[paddle.vision.models.resnet50()], [1, 3, 224, 224], 1000",
    "wide": "[Residual(2500) for _ in range(20)], [2, 2500], 2500",
    "deep": "[Residual(32) for _ in range(840)], [2, 32], 32",
}
EXPORT = """
import sys, paddle
from paddle import nn

class Residual(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x):
        return x + 0.05 * paddle.tanh(self.linear(x))

paddle.seed(0)
layers, shape, width = {}
# Paddle 3.3.1 fuses both activations into the product, and keeps only the second.
net = nn.Sequential(*layers, nn.LayerNorm(width), nn.Linear(width, 10), nn.Sigmoid(), nn.GELU())
net.eval()
paddle.jit.save(net, sys.argv[1], [paddle.static.InputSpec(shape, "float32", "x")])
"""


def exported(folder, name):
    path = folder / f"{name}.json"
    if not path.exists():
        script = EXPORT.format(NETS[name])
        subprocess.run([sys.executable, "-c", script, folder / name], check=True)
    return path


def memory():
    """Pages that the processes share count once."""
    return in_all_processes(lambda each: each.memory_full_info().pss)


def peak_until(ended):
    peak = 0
    while not ended.wait(0.2):
        peak = max(peak, memory())
    return peak


def measure(sandbox, path):
    idle, ended = memory(), Event()
    with ThreadPoolExecutor(1) as watcher:
        peak = watcher.submit(peak_until, ended)
        try:
            found = survey(sandbox, path, verbose=True)
        finally:
            ended.set()
    summary = found.report.summary
    sizes = f"{summary.ops:,}", f"{summary.weight_bytes / 1e6:.0f}"
    seconds = f"{found.to_verdict:.1f}", f"{found.seconds:.0f}"
    added = f"{(peak.result() - idle) / 1e6:,.0f}"
    return path.stem, *sizes, *seconds, str(len(found.titles)), added


if __name__ == "__main__":
    paths = [exported(Path(sys.argv[1]), name) for name in sys.argv[2:] or NETS]
    with Sandbox() as sandbox:
        print(sandbox.environment, file=sys.stderr)
        print_table(HEADINGS, [measure(sandbox, each) for each in paths])
