"""Runs the conformance suite over every example. Those marked `core` need no optional service."""

import pytest

from stoker_openstack.conformance import Suite
from stoker_openstack.connection import shared_connection
from tests.cloud import examples
from tests.cloud.project import TIMEOUT_SECONDS, Project
from tests.cloud.rig import cloud


def _case(example, module):
    services = getattr(module, "SERVICES", ())
    marks = [] if services else [pytest.mark.core]
    marks += [pytest.mark.admin] if example.admin else []
    return pytest.param(
        "admin" if example.admin else "member", example, services, id=example.type, marks=marks
    )


@pytest.fixture(scope="module")
def suite(request, tmp_path_factory):
    """A suite in a new project, whose user has the role `request.param`. It must leave the project empty."""
    project = Project(tmp_path_factory.mktemp("conformance"), request.param)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in project.environ.items():
            patch.setenv(name, value)
        shared_connection.cache_clear()
        with Suite(timeout=TIMEOUT_SECONDS / 4) as running:
            yield running
    assert project.objects() == {}


@pytest.mark.parametrize(
    ("suite", "example", "services"),
    [_case(*pair) for pair in sorted(examples.examples(), key=lambda pair: pair[0].admin)],
    indirect=["suite"],
    scope="module",  # Otherwise each example would get a suite of its own, and make its prerequisites again.
)
def test_conformance(suite, example, services):
    if services:
        cloud.add(*services)
    suite.check(example)
