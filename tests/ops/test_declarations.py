"""The declarations, held to the op definitions in the installed Paddle."""

import json
import re
import subprocess
import sys

import pytest

from fuzzsvc.ops.attributes import BOOKKEEPING, KERNEL_SWITCHES, NEUTRAL
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.search.targets import load_targets

DESCRIBE = """
import json
import re
from paddle.base import core, framework

kernels = core._get_all_register_op_kernels("all")
print(json.dumps({
    name: {
        "inputs": {slot.name: slot.dispensable for slot in proto.inputs},
        "outputs": {slot.name: slot.dispensable for slot in proto.outputs},
        "attributes": [attribute.name for attribute in proto.attrs],
        "extras": core.get_op_extra_attrs(name),
        "defaults": core.get_op_attrs_default_value(name.encode()),
        "onednn": ["ONEDNN" in kernel for kernel in kernels.get(name, ())],
    }
    for name, proto in framework.OpProtoHolder.instance().op_proto_map.items()
}, default=str))
"""
# Where Paddle's own default suits training, or no kernel at all.
OWN_DEFAULTS = {"is_test", "interp_method", "data_format", "data_layout"}


@pytest.fixture(scope="module")
def definitions():
    return json.loads(subprocess.check_output([sys.executable, "-c", DESCRIBE]).splitlines()[-1])


def test_every_slot_is_paddles_and_no_needed_one_is_missing(definitions):
    for name, declaration in DECLARATIONS.items():
        for side, ours in (
            ("inputs", declaration.input_slots),
            ("outputs", declaration.output_slots),
        ):
            slots = definitions[name][side]
            assert {slot for slot in slots if not slots[slot]} <= set(ours) <= set(slots), name


def test_every_attribute_of_paddles_is_accounted_for(definitions):
    missing = {
        (name, attribute)
        for name, declaration in DECLARATIONS.items()
        for attribute in (*definitions[name]["attributes"], *definitions[name]["extras"])
        if attribute not in {*declaration.attributes, *BOOKKEEPING, *KERNEL_SWITCHES, *NEUTRAL}
    }
    assert missing == set()


def test_defaults_are_paddles(definitions):
    wrong = {}
    for name, declaration in DECLARATIONS.items():
        defaults = definitions[name]["extras"] | definitions[name]["defaults"]
        for key, attribute in declaration.attributes.items():
            if key in defaults and key not in OWN_DEFAULTS and not attribute.required:
                same_type = type(attribute.default) is type(defaults[key])
                if not same_type or attribute.default != pytest.approx(defaults[key]):
                    wrong[name, key] = defaults[key]
    assert wrong == {}


def test_each_op_with_both_kernels_is_declared_and_has_a_target(definitions):
    both = {name for name, each in definitions.items() if len(set(each["onednn"])) == 2}
    if not both:
        pytest.skip("needs a Paddle build with oneDNN")
    # sgd trains, and only passes write the fused ops.
    inference = {name for name in both if not re.search("_grad$|^sgd$|^fused_", name)}
    aimed_at = {op for each in load_targets().targets.values() for op in each.ops}
    assert inference - set(DECLARATIONS) == set()
    assert inference - aimed_at == set()
