import pytest

from benchmarks import stacks


@pytest.mark.parametrize("name", ["wide", "chain", "fan_out", "fan_in", "rolling", "nested", "tree"])
def test_each_shape_that_the_benchmarks_time_gives_its_expected_output(stoker, name):
    shape = getattr(stacks, name)(3, "a")
    with stoker.client() as client:
        stack = stacks.TimedStack(client)
        stack.apply(shape)
        assert stack.read_proof() == shape.expected
        stack.delete()
