from dataclasses import replace

import pytest

from fuzzsvc.ir.pipelines import LEGACY
from fuzzsvc.ir.program import Settings
from fuzzsvc.runner.inventory import PROBE, Inventory, instruction_set_of

FP16 = "Intel AVX-512 with float16, Intel DL Boost and bfloat16 support "
# As oneDNN 3.6 words them (src/cpu/x64/cpu_isa_traits.cpp), and whether int8 sums are exact there.
ANNOUNCEMENTS = [
    ("Intel 64", "SSE41", False),
    ("Intel SSE4.1", "SSE41", False),
    ("Intel AVX", "AVX", False),
    ("Intel AVX2", "AVX2", False),
    ("Intel AVX2 with Intel DL Boost", "AVX2_VNNI", True),
    ("Intel AVX2 with Intel DL Boost, float16 and bfloat16 support", "AVX2_VNNI", True),
    ("Intel AVX-512 with AVX512BW, AVX512VL, and AVX512DQ extensions", "AVX512_CORE", False),
    ("Intel AVX-512 with Intel DL Boost", "AVX512_CORE_VNNI", True),
    ("Intel AVX-512 with Intel DL Boost and bfloat16 support", "AVX512_CORE_BF16", True),
    ("Intel AVX-512 with Intel DL Boost and bfloat16 support on Ymm/Zmm", "AVX512_CORE_BF16", True),
    (FP16, "AVX512_CORE_FP16", True),
    (f"{FP16}and Intel AMX with bfloat16 and 8-bit integer support", "AVX512_CORE_AMX", True),
]


def int8_obstacle(instruction_set, cap=None):
    inventory = Inventory({"instruction_set": instruction_set}, {}, [])
    program = replace(PROBE, precision="int8", settings=Settings(instruction_set=cap))
    return inventory.obstacle(program, LEGACY)


@pytest.mark.parametrize(("announcement", "name", "has_vnni"), ANNOUNCEMENTS)
def test_int8_runs_wherever_onednn_announces_vnni(announcement, name, has_vnni):
    assert instruction_set_of(announcement) == name
    assert (int8_obstacle(name) is None) == has_vnni


def test_a_cap_can_take_vnni_away_but_not_add_avx512():
    assert "without VNNI" in int8_obstacle("AVX2_VNNI", cap="AVX2")
    assert "lacks AVX512_CORE_VNNI" in int8_obstacle("AVX2_VNNI", cap="AVX512_CORE_VNNI")
