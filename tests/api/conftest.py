"""Clients of the shared Stoker, in a project of their own."""

import pytest

from tests.support.servers import unique_name


@pytest.fixture
def api(stoker):
    """A member of a project that no other test uses."""
    with stoker.client(unique_name()) as client:
        yield client


@pytest.fixture
def reader(stoker, api):
    """A reader in the same project."""
    with stoker.client(api.project, "reader") as client:
        yield client
