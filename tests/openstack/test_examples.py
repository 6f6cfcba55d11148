"""Every OpenStack type has a complete example for the conformance suite, or another stated way of testing."""

import pytest

from stoker_openstack.catalog import TYPES
from stoker_openstack.conformance import Example
from tests.cloud import examples


def test_every_type_says_how_it_is_tested():
    assert sorted(examples.how_tested()) == sorted(TYPES)


@pytest.mark.parametrize("example", [each for each, _ in examples.examples()], ids=lambda each: each.type)
def test_an_example_covers_each_property_that_changes_in_place(example):
    assert list(example.problems()) == []


def test_an_incomplete_example_says_what_it_lacks():
    example = Example("OS::Octavia::PoolMember", updates={"weight": 2, "address": "::1"}, one_way=["tags"])
    assert list(example.problems()) == [
        '"admin_state_up" can change in place, but is neither updated nor skipped',
        '"tags" can change in place, but is neither updated nor skipped',
        '"address" cannot change in place',
        '"tags" is not updated',
    ]
