"""An MCP server with sample data, built on the official SDK: ``python -m demo.server PORT``."""

from __future__ import annotations

import itertools
import math
import sys
import time
import uuid
from datetime import UTC, datetime, timedelta

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

READ_ONLY = ToolAnnotations(read_only_hint=True)

# Latitude, longitude, degrees Fahrenheit and conditions.
CITIES = {
    "New York": (40.71, -74.01, 72, "Partly cloudy"),
    "Newark": (40.74, -74.17, 74, "Sunny"),
    "Madrid": (40.42, -3.70, 88, "Sunny"),
    "Toledo": (39.86, -4.03, 91, "Clear"),
    "Oslo": (59.91, 10.75, 48, "Light rain"),
}

JOBS: dict[str, tuple[str, float]] = {}
Number = int | float

server = MCPServer("demo", version="1.0", log_level="WARNING")


class Advice(BaseModel):
    celsius: float
    advice: str


class Place(BaseModel):
    city: str
    lat: float
    lon: float


class Places(BaseModel):
    places: list[Place]


class Reading(BaseModel):
    id: int
    city: str
    fahrenheit: float
    taken_at: datetime


class Readings(BaseModel):
    readings: list[Reading]
    next_cursor: str | None


class Station(BaseModel):
    id: int
    name: str
    lat: float
    lon: float


class Stations(BaseModel):
    stations: list[Station]


STATIONS: dict[int, Station] = {}
_station_ids = itertools.count(1)

READINGS = [
    Reading(
        id=n,
        city=city,
        fahrenheit=CITIES[city][2] + n % 7,
        taken_at=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=n),
    )
    for n, city in enumerate([*CITIES] * 46)
]


def _city_in(text: str) -> str:
    for city in CITIES:
        if city.lower() in text.lower():
            return city
    raise ToolError(f"No data for {text!r}. Known cities: {', '.join(CITIES)}.")


@server.tool(annotations=READ_ONLY, structured_output=False)
def get_weather(location: str) -> str:
    """The current weather in a city, as text."""
    city = _city_in(location)
    _, _, temperature, conditions = CITIES[city]
    return f"Current weather in {city}:\nTemperature: {temperature}°F\nConditions: {conditions}"


@server.tool(annotations=READ_ONLY)
def what_to_wear(fahrenheit: float) -> Advice:
    """What to wear at a temperature."""
    celsius = round((fahrenheit - 32) / 1.8, 1)
    return Advice(celsius=celsius, advice="a T-shirt" if celsius >= 20 else "a coat")


@server.tool(annotations=READ_ONLY)
def geocode(address: str) -> Place:
    """The coordinates of an address."""
    city = _city_in(address)
    return Place(city=city, lat=CITIES[city][0], lon=CITIES[city][1])


@server.tool(annotations=READ_ONLY)
def search_places(lat: float, lon: float, radius_km: float = 100) -> Places:
    """The cities near a point."""
    near = [
        Place(city=city, lat=y, lon=x)
        for city, (y, x, _, _) in CITIES.items()
        if 111 * math.hypot(y - lat, (x - lon) * math.cos(math.radians(lat))) <= radius_km
    ]
    return Places(places=near)


@server.tool(annotations=READ_ONLY)
def list_readings(
    since: datetime | None = None, before: datetime | None = None, cursor: str | None = None
) -> Readings:
    """The thermometers' readings, 50 at a time."""
    found = [
        reading
        for reading in READINGS[int(cursor or 0) :]
        if (since is None or reading.taken_at >= since) and (before is None or reading.taken_at < before)
    ]
    return Readings(readings=found[:50], next_cursor=str(found[50].id) if len(found) > 50 else None)


@server.tool()
def add_reading(city: str, fahrenheit: float) -> Reading:
    """Report a temperature."""
    READINGS.append(
        Reading(id=len(READINGS), city=_city_in(city), fahrenheit=fahrenheit, taken_at=datetime.now(UTC))
    )
    return READINGS[-1]


@server.tool()
def create_station(name: str, lat: float, lon: float) -> Station:
    """Add a weather station. It does not check whether one has that name already."""
    station = Station(id=next(_station_ids), name=name, lat=lat, lon=lon)
    STATIONS[station.id] = station
    return station


@server.tool()
def move_station(id: int, lat: float, lon: float) -> Station:
    """Change where a station stands."""
    if id not in STATIONS:
        raise ToolError(f"Station {id} was not found.")
    STATIONS[id].lat, STATIONS[id].lon = lat, lon
    return STATIONS[id]


@server.tool()
def delete_station(id: int) -> Station:
    """Remove a station."""
    if id not in STATIONS:
        raise ToolError(f"Station {id} was not found.")
    return STATIONS.pop(id)


@server.tool(annotations=READ_ONLY)
def find_stations(name: str | None = None) -> Stations:
    """The stations with a name, or all of them."""
    return Stations(stations=[station for station in STATIONS.values() if name in (None, station.name)])


@server.tool()
def start_forecast(location: str) -> dict[str, str]:
    """Start a job that takes two seconds."""
    job = uuid.uuid4().hex
    JOBS[job] = (_city_in(location), time.monotonic() + 2)
    return {"jobId": job}


@server.tool(annotations=READ_ONLY)
def forecast_status(job: str) -> dict[str, str]:
    """Whether a job is running or done."""
    return {"status": "done" if time.monotonic() > JOBS[job][1] else "running"}


@server.tool(annotations=READ_ONLY)
def forecast_result(job: str) -> dict[str, list[int]]:
    """A finished job's temperatures for three days."""
    return {"fahrenheit": [CITIES[JOBS[job][0]][2] + change for change in (1, 3, -2)]}


@server.tool(annotations=READ_ONLY)
def add(a: Number, b: Number) -> Number:
    """a + b"""
    return a + b


@server.tool(annotations=READ_ONLY)
def subtract(a: Number, b: Number) -> Number:
    """a - b"""
    return a - b


@server.tool(annotations=READ_ONLY)
def multiply(a: Number, b: Number) -> Number:
    """a * b"""
    return a * b


@server.tool(annotations=READ_ONLY)
def divide(a: Number, b: Number) -> Number:
    """a / b"""
    if b == 0:
        raise ToolError("Cannot divide by zero.")
    return a / b


@server.tool(annotations=READ_ONLY)
def power(a: Number, b: Number) -> Number:
    """a ^ b"""
    return int(result) if (result := math.pow(a, b)).is_integer() else result


@server.resource("demo://cities.csv", mime_type="text/csv")
def cities() -> str:
    """The cities that the server knows."""
    return "city,lat,lon\n" + "".join(f"{city},{y},{x}\n" for city, (y, x, _, _) in CITIES.items())


def behind_a_gateway(app: ASGIApp) -> ASGIApp:
    """Answer 502 to the first create of the stations "Lost reply", which is made, and "Lost request"."""
    faults = {b'"Lost reply"', b'"Lost request"'}

    async def drop(_: Message) -> None:
        pass

    async def gateway(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await app(scope, receive, send)
        body = await Request(scope, receive).body()
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        fault = next((name for name in faults if name in body and b'"create_station"' in body), None)
        if fault is None:
            return await app(scope, again, send)
        faults.remove(fault)
        if fault == b'"Lost reply"':
            await app(scope, again, drop)
        return await Response("Bad gateway", 502)(scope, receive, send)

    return gateway


if __name__ == "__main__":
    uvicorn.run(
        behind_a_gateway(server.streamable_http_app()),
        host="127.0.0.1",
        port=int(sys.argv[1]),
        log_level="warning",
    )
