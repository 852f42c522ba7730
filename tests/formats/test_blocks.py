"""Blocks, held to what `paddle.jit.save` writes for `if` and `while`."""

import textwrap

import pytest

from fuzzsvc.formats.pir_import import from_model
from fuzzsvc.formats.pir_json import to_model
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.validity import admit
from tests.fixtures.blocks import EXAMPLES
from tests.formats.comparing import assert_faithful, assert_same, plain_calls
from tests.formats.test_importing import NETWORK


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_block_is_what_paddle_exports(paddle, sandbox, name):
    program = admit(EXAMPLES[name][0])
    assert_faithful(program, plain_calls(program, sandbox), paddle, sandbox)


def exported(paddle, forward):
    body = textwrap.indent(textwrap.dedent(forward), " " * 8).strip()
    return paddle("export", NETWORK.format("None", body), False)[:2]


USERS_BLOCKS = {
    "a start that is also read, and variables that swap": """
        a = b = x
        i = paddle.full([1], 1, "int32")
        while i <= 6:
            t = a * 0.5 + x
            a, b = b, t
            i += 2
        return a, b
        """,
    "a counter that is read": """
        i = paddle.zeros([], "int64")
        while i < 3:
            x = x + i.astype("float32")
            i = i + 1
        return x
        """,
    "conditions on the data, and branches that only choose": """
        y = F.relu(x)
        if x.mean() > 2:
            a, b = x, F.tanh(x)
        elif x.max() > 0:
            a, b = y, y
        else:
            a = b = x * 3
        return a + 1, b * 2
        """,
}


@pytest.mark.parametrize("name", USERS_BLOCKS)
def test_a_users_block_computes_the_same_as_a_program(paddle, sandbox, name):
    saved = exported(paddle, USERS_BLOCKS[name])
    ranges = (-1, 1), (3, 4), (-2, -1)
    program = from_model(*saved, [{"x": TensorConfig((2, 3, 2, 4), range=each)} for each in ranges])
    right = paddle("predict", *saved, program.feeds(), True)
    assert_same("the program differs", plain_calls(program, sandbox), right)
    ours = paddle("predict", *to_model(program), program.feeds(), True)
    assert_same("our model differs", ours, right)


def test_a_loop_without_a_bound_is_refused(paddle):
    saved = exported(paddle, "while x.max() < 9:\n    x = x + 1\nreturn x")
    with pytest.raises(InvalidProgram, match=r"\(pd_op\.while\): its trips are not bounded"):
        from_model(*saved)
