"""What Paddle 3 calls an op, and its attributes and operands. Programs have the legacy names."""

import re

from fuzzsvc.ops.catalog import DECLARATIONS


def op_name(op_type: str) -> str:
    """PIR's. Of several, the shortest is the general one: `split`, not `split_with_num`."""
    forms = DECLARATIONS[op_type].forms if op_type in DECLARATIONS else ()
    return min(
        (form.op.rstrip("_") for form in forms), key=len, default=op_type.removeprefix("pd_op.")
    )


def argument_name(op_type: str, name: str) -> str:
    """The public call's keyword, or else PIR's name for the attribute or operand."""
    if op_type not in DECLARATIONS:
        return name
    declaration = DECLARATIONS[op_type]
    for form in declaration.forms:
        keyword = re.search(rf"(\w+)=(?:\w+ or )?{re.escape(name)}\b", form.expression)
        attribute = next((each.name for each in form.attributes if each.source == name), None)
        if found := keyword[1] if keyword else attribute:
            return found
    if name in declaration.input_slots:
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return name
