import contextlib
from pathlib import Path

import pytest

from demo.processes import Service, free_port
from tests.peers.programs import NODE_ENV, node_program


def pytest_itemcollected(item):
    if Path(__file__).parent in item.path.parents:
        item.add_marker("peers")


@contextlib.contextmanager
def everything(transport, folder):
    port = free_port()
    command = [node_program("mcp-server-everything"), transport]
    with Service(command, folder / "server.log", NODE_ENV | {"PORT": str(port)}) as server:
        server.wait_for_port(port)
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def everything_url(tmp_path_factory):
    with everything("streamableHttp", tmp_path_factory.mktemp("everything")) as origin:
        yield f"{origin}/mcp"


@pytest.fixture(scope="session")
def everything_sse_url(tmp_path_factory):
    with everything("sse", tmp_path_factory.mktemp("everything")) as origin:
        yield f"{origin}/sse"
