"""Each form, held to what `paddle.jit.save` writes and to what the plain legacy run computes."""

from itertools import islice

import pytest

from fuzzsvc.formats.native import native
from fuzzsvc.formats.pir_json import has_native_form
from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ir.case import Case
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.search.targets import load_targets
from tests.formats.comparing import assert_faithful, native_cases, native_draws, plain_calls

PROGRAMS_PER_FORM = 2


def check(program, paddle, sandbox):
    """Whether the program could be judged."""
    calls = plain_calls(program, sandbox)
    if calls:
        print(to_source(program).text)
        assert_faithful(program, calls, paddle, sandbox)
    return bool(calls)


@pytest.mark.parametrize("op_type", [name for name, each in DECLARATIONS.items() if each.forms])
def test_a_form_is_what_paddle_exports(paddle, sandbox, op_type):
    wanted = dict.fromkeys(DECLARATIONS[op_type].forms, PROGRAMS_PER_FORM)
    for program in native_draws(op_type, 0, 300):
        forms = {step.form for step in native(program).steps if wanted.get(step.form)}
        if forms and check(program, paddle, sandbox):
            wanted |= {form: wanted[form] - 1 for form in forms}
        if not any(wanted.values()):
            break
    assert [form.pir for form in wanted if wanted[form]] == []


def test_whole_graphs_are_what_paddle_exports(paddle, sandbox):
    programs = native_cases(load_targets().targets["graph"], 0, 50)
    assert sum(check(program, paddle, sandbox) for program in programs) >= 25


@pytest.mark.parametrize("name", ["graph", "conv_bias", "linear", "elementwise", "matrix_product"])
def test_a_target_mostly_draws_paddle_3_programs_and_still_reaches_legacy_ones(name):
    cases = islice(load_targets().targets[name].cases(0), 300)
    forms = [has_native_form(case.program) for case in cases if isinstance(case, Case)]
    assert 0.7 < sum(forms) / len(forms) < 0.98
