"""Runs events_server.py."""

from pathlib import Path

import httpx

from demo.processes import Service, free_port
from tests.peers.programs import program

EVENT = "order.placed"


class Shop(Service):
    def __init__(self, folder, pace):
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"
        script = Path(__file__).with_name("events_server.py")
        quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off", "HOME": str(folder)}
        command = [program("fastmcp/bin/python"), script, str(self.port), str(pace)]
        self._http = httpx.Client(timeout=60, trust_env=False, headers={"connection": "close"})
        super().__init__(command, folder / f"shop-{self.port}.log", quiet)

    def __enter__(self):
        return self.wait_for_port(self.port)

    def __exit__(self, *exc_info):
        self._http.close()
        self.stop(grace=0)

    def restart(self):
        self.stop(grace=0)
        self.start()
        self.wait_for_port(self.port)

    def emit(self, numbers, region="eu"):
        orders = [{"number": number, "region": region} for number in numbers]
        self._http.post(f"{self.origin}/emit", json=orders).raise_for_status()

    def traffic(self):
        return self._http.get(f"{self.origin}/traffic").raise_for_status().json()
