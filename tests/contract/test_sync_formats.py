"""The sample is of a run that knew Ann and Bob, and was killed while it created Cy."""

import json
import shutil
from pathlib import Path

import pytest

from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.state.folder import Folder
from airflow_provider_mcp.sync.state import SyncState
from tests.sync.contacts import Contacts, Nights, lookup, people

SAMPLE = Path(__file__).with_name("version_1") / "sync_state"
SERVER = json.loads((SAMPLE / "owner.json").read_text())["server"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "state")


def opened(folder):
    state = SyncState(Folder(folder), None)
    try:
        state.open({"connection": "crm", "server": SERVER, "key": "email"})
        return {key: (state.table.get(key).id, state.table.get(key).doubt) for key in state.table.left()}
    finally:
        state.close()


def test_state_of_version_1_opens(folder):
    assert opened(folder) == {
        "ann@example.com": (1, None),
        "bob@example.com": (2, None),
        "cy@example.com": (None, "create"),
    }


def test_sync_goes_on_from_version_1_and_sends_no_row_again(folder, server, conn):
    contacts, rows = Contacts(server), people("ann", "bob", "cy")
    for row in rows:
        contacts.create(row)
    (folder / "owner.json").unlink()  # The server has another port now.
    assert Nights(conn, folder).run(rows, lookup=lookup())["unchanged"] == 2
    assert contacts.writes() == []


@pytest.mark.parametrize("pattern", ["owner.json", "*.notes.json"])
def test_state_of_a_later_version_is_refused(folder, pattern):
    (path,) = folder.glob(pattern)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(MCPError, match="99"):
        opened(folder)
