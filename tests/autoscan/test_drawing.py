"""What holds for the stream of any test file: seeds, fresh data, budgets and signs."""

import numpy as np
import pytest

from fuzzsvc.autoscan.files import NothingToRun
from fuzzsvc.ir.case import Pruned
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.writing import to_json


@pytest.mark.parametrize("name", ["softmax_op.py", "conv_relu_pass.py", "linear_net.py"])
def test_a_seed_settles_the_programs_and_they_can_be_stored(samples, cases, name):
    first, again, other = (
        [to_json(case.program) for case in cases(samples / name, 12, seed)] for seed in (1, 1, 2)
    )
    assert first == again
    assert not any(program in other for program in first)
    assert [to_json(from_json(program)) for program in first] == first


@pytest.mark.parametrize("name", ["softmax_op.py", "conv_relu_pass.py"])
def test_data_are_fresh_long_after_the_file_has_run_out_of_examples(samples, cases, name):
    inputs = [next(iter(case.program.inputs.values())) for case in cases(samples / name, 100)]
    assert len({tensor.data.flat[0] for tensor in inputs}) == 100


def test_a_file_with_fixed_data_gives_each_program_once_and_ends(write, cases):
    path = write("""
        class Test(Relu):
            test = Relu.go
            def data(self, draw):
                return np.ones(draw(st.integers(1, 3)), "float32")
    """)
    assert sorted(case.program.inputs["x"].shape for case in cases(path, 99)) == [(1,), (2,), (3,)]


def test_draws_that_depend_on_random_and_a_files_own_settings_do_no_harm(write, cases):
    path = write("""
        class TestRandom(Relu):
            test = Relu.go
            def data(self, draw):
                return np.random.random(draw(st.integers(1, random.randint(2, 50))))

        class TestDeadline(Relu):
            @hypothesis.settings(max_examples=2, deadline=1, derandomize=True)
            @hypothesis.given(st.data())
            def test(self, data):
                time.sleep(0.003)
                self.run_test(prog_configs=[self.sample_program_config(data.draw)])
    """)
    ranks = [len(case.program.inputs["x"].shape) for case in cases(path, 40)]
    assert (ranks.count(1), ranks.count(2)) == (20, 20)


def test_a_filter_that_passes_nothing_ends_the_file(write, draw):
    path = write("""
        class Test(Relu):
            test = Relu.go
            def is_program_valid(self, program_config):
                return False
    """)
    with pytest.raises(NothingToRun, match="were pruned"):
        draw(path, 1)


def test_what_a_program_cannot_hold_is_pruned_by_name(write, draw):
    path = write("""
        class Test(Relu):
            test = Relu.go
            def data(self, draw):
                return np.random.random(8).astype(draw(st.sampled_from(["float32", "uint16"])))
    """)
    assert Pruned("unsupported-data-type") in draw(path, 5)


def test_signed_data_keep_magnitudes_constants_and_variances(write, cases):
    path = write("""
        class Test(Relu):
            test = Relu.go
            def sample_program_config(self, draw):
                def tensor(make):
                    return TensorConfig(data_gen=lambda: make(64).astype("float32"))
                weights = {"variance": tensor(np.random.random), "ones": tensor(np.ones)}
                slots = {"X": ["x"], "Variance": ["variance"], "Scale": ["ones"]}
                op = OpConfig("batch_norm", slots, {"Y": ["y"]})
                return ProgramConfig([op], weights, {"x": tensor(np.random.random)}, ["y"])

            def sample_predictor_configs(self, program_config):
                yield self.create_inference_config(ir_optim=False), [], (0, 0)
    """)
    (own,), (signed,) = cases(path, 1), cases(path, 1, signed_data=True)

    x = signed.program.inputs["x"].data
    assert x.min() < 0 < x.max() and x.dtype == "float32"
    np.testing.assert_array_equal(abs(x), own.program.inputs["x"].data)
    assert all(weight.data.min() >= 0 for weight in signed.program.weights.values())
    np.testing.assert_array_equal(signed.own_configurations[0].program.inputs["x"].data, x)
