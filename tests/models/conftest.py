from functools import cache
from pathlib import Path

import pytest

from tests.fixtures.engine import CASES

NETS = Path(__file__).with_name("nets.py")
EXPORT = """
import importlib.util, sys, numpy as np, paddle
spec = importlib.util.spec_from_file_location("nets", {source!r})
sys.modules["nets"] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
paddle.seed(1)
if {name!r} == "legacy_loop":
    module.save_legacy_loop({folder!r} + "/inference")
    sys.exit()
net = (getattr(module, {name!r}, None) or module.Net)()
net.eval()
specs = list(getattr(module, "SPECS", None) or net.SPECS)
paddle.jit.save(net, {folder!r} + "/inference", specs)
for number, shapes in enumerate(getattr(module, "SHAPES", ())):
    draw = np.random.default_rng(number).uniform
    np.savez({folder!r} + f"/run{{number}}.npz", **{{specs[0].name: draw(-1, 1, shapes[0])}})
"""


@pytest.fixture(scope="session")
def exported(sandbox, tmp_path_factory):
    """The folder of a class in nets.py, or of one of the cases' layers with its inputs."""

    @cache
    def export(name):
        folder, layer = tmp_path_factory.mktemp("model"), CASES / "layers" / f"{name}.py"
        source = layer if layer.exists() else NETS
        script = EXPORT.format(source=str(source), name=name, folder=str(folder))
        status, output = sandbox.run_script(script, 300)
        assert status == 0, output
        return folder

    return export
