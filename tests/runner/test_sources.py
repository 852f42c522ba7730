import json
import subprocess
import sys
from pathlib import Path

import pytest

from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.runner.sources import (
    kernel_name,
    kernel_source,
    pass_source,
    source_url,
)
from fuzzsvc.runner.sources.source_map import MAP_FILE

SCRIPT = Path(__file__).parents[2] / "scripts/derive_source_map.py"


def test_every_pass_and_onednn_kernel_of_the_wheel_has_a_source(sandbox):
    inventory = sandbox.inventory
    for pipeline, names in inventory.passes.items():
        assert [name for name in names if not pass_source(name, pipeline == "pir")] == []
    kernels = [kernel_name(name, legacy=True) for name in inventory.kernels]
    assert [name for name in kernels if "/onednn/" not in (kernel_source(name, True) or "")] == []


def test_every_declared_op_has_a_plain_kernel_with_a_source():
    assert [op for op in DECLARATIONS if not kernel_source(kernel_name(op, True), False)] == []


def test_a_pass_is_found_by_its_ir_in_either_spelling():
    for name in ("conv_activation_onednn_fuse_pass", "conv_activation_mkldnn_fuse_pass"):
        file = "onednn/conv_activation_onednn_fuse_pass.cc"
        assert pass_source(name, pir=True) == f"paddle/fluid/pir/transforms/{file}"
        assert pass_source(name, pir=False) == f"paddle/fluid/framework/ir/{file}"
    assert pass_source("inplace_pass", pir=False) is None
    assert pass_source("cpu_bfloat16_pass", pir=True)  # Listed only with AVX-512.


@pytest.mark.parametrize(
    ("names", "file"),
    [
        ("add elementwise_add add_raw", "onednn/elementwise_kernel.cc"),
        ("matmul matmul_v2 legacy_matmul", "onednn/matmul_kernel.cc"),
        ("reshape reshape2 reshape_with_xshape", "onednn/reshape_kernel.cc"),
        ("sum reduce_sum sum_raw", "onednn/reduce_sum_kernel.cc"),
        ("fc", "fusion/onednn/fc_kernel.cc"),
    ],
)
def test_a_kernel_has_one_name_and_one_file(names, file):
    for name in names.split():
        assert kernel_name(name) == names.split()[0]
        assert kernel_source(name, onednn=True) == f"paddle/phi/kernels/{file}"


def test_a_legacy_op_may_have_the_name_of_another_kernel():
    assert [kernel_name(op, legacy=True) for op in ("sum", "mean")] == ["add_n", "mean_all"]


def test_a_plain_kernel_is_not_the_onednn_one():
    assert kernel_source("pool2d", onednn=False) == "paddle/phi/kernels/cpu/pool_kernel.cc"
    assert kernel_source("scatter", onednn=True) is None


def test_a_link_is_pinned_to_the_commit():
    page = "https://github.com/PaddlePaddle/Paddle/blob/76884955/paddle/a.cc"
    assert source_url("paddle/a.cc", "76884955") == page
    assert source_url("paddle/a.cc", "76884955", 7) == f"{page}#L7"


def derive(output, *arguments):
    subprocess.run([sys.executable, SCRIPT, "--output", output, *arguments], check=True)
    return json.loads(output.read_text())


def test_the_stored_map_is_up_to_date_with_the_wheel(tmp_path):
    assert derive(tmp_path / "map.json") == json.loads(MAP_FILE.read_text())


def test_a_checkout_gives_the_paths_and_the_wheel_mends_them(tmp_path):
    files = {
        "fluid/framework/ir/old/fc_mkldnn_pass.cc": "REGISTER_PASS(fc_mkldnn_pass, Fc);",
        "fluid/pir/transforms/several.cc": "REGISTER_IR_PASS(\n  inplace_pass, Inplace);",
        "phi/kernels/onednn/sums.cc": "PD_REGISTER_KERNEL(add_raw, OneDNN, ONEDNN, Add) {}",
        "phi/kernels/add.cc": "PD_REGISTER_KERNEL(add, CPU, ALL_LAYOUT, Add) {}",
        "phi/kernels/cpu/sums.cc": "PD_REGISTER_KERNEL(add_raw, CPU, ALL_LAYOUT, Add) {}",
    }
    for name, text in files.items():
        (tmp_path / "paddle" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "paddle" / name).write_text(text)
    derived = derive(tmp_path / "map.json", tmp_path)
    assert derived["pir_passes"]["inplace_pass"] == "paddle/fluid/pir/transforms/several.cc"
    assert derived["onednn_kernels"]["add"] == "paddle/phi/kernels/onednn/sums.cc"
    assert derived["cpu_kernels"]["add"] == "paddle/phi/kernels/cpu/sums.cc"
    moved = derived["legacy_passes"]["fc_onednn_pass"]
    assert moved == "paddle/fluid/framework/ir/onednn/fc_onednn_pass.cc"
