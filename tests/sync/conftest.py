import pytest

from tests.sync.contacts import Contacts, Nights


@pytest.fixture
def contacts(server, quick_retries):
    return Contacts(server)


@pytest.fixture
def nights(contacts, conn, tmp_path):
    return Nights(conn, tmp_path / "state")
