"""``recording``: its file, and the server that replays it."""

from __future__ import annotations

import json
import os
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.hooks.recorded_secrets import HIDDEN, without_secret_fields
from airflow_provider_mcp.hooks.stand_ins import StandIn
from airflow_provider_mcp.results.excerpts import cut
from airflow_provider_mcp.testing.loopback import NoAnswer, serving

_RECORD = "To record it, pass record=True."
_ABSENT = object()


def recording(
    conn_id: str, path: str | os.PathLike[str], *, record: bool = False
) -> AbstractContextManager[None]:
    """
    Answer a connection's calls from a file inside the block, for this process and its children.

    :param conn_id: The connection's id. A replay does not read the connection.
    :param path: The recording, which is JSON.
    :param record: Whether to make the calls on the real server, and write the file when the block ends.
    """
    if record:
        return _recording(conn_id, Path(path))
    return serving(conn_id, "recording", _Replay(Path(path)).answer)


@contextmanager
def _recording(conn_id: str, path: Path) -> Iterator[None]:
    try:  # Before the first call, which may be a write.
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise IsADirectoryError(0, "it is a folder")
        folder = tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        raise MCPConfigError(f"The recording {path} cannot be written: {error.strerror}.") from None
    with folder, tempfile.NamedTemporaryFile("r", encoding="ascii") as lines:
        with StandIn("recorder", lines.name).in_place_of(conn_id):
            yield
        entries = [json.loads(line) for line in lines]
        if not entries:
            raise MCPConfigError(f"No answer came from connection {conn_id!r}, so {path} was not written.")
        listings = [entry["result"]["tools"] for entry in entries if entry.get("method") == "tools/list"]
        tools = {tool.get("name"): tool for listing in listings for tool in listing if isinstance(tool, dict)}
        document = {
            "recording_version": Format.RECORDING.version,
            "calls": without_secret_fields([one for one in entries if one.get("method") != "tools/list"]),
            "tools": list(tools.values()),
        }
        draft = Path(folder.name, path.name)
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)


class _Replay:
    def __init__(self, path: Path) -> None:
        self._name = path.name
        self._lock = threading.Lock()
        # By tool or method. A call moves from the first to the second when it is answered.
        self._waiting: dict[str, list[Message]] = defaultdict(list)
        self._answered: dict[str, list[Message]] = defaultdict(list)
        try:
            document = json.loads(path.read_bytes())
            Format.RECORDING.check(document["recording_version"], path)
            self._tools = [tool | {"execution": None} for tool in document["tools"]]
            for call in document["calls"]:
                ending = "error" if "error" in call else "result"
                entry = {"arguments": dict(call["arguments"]), "response": {ending: call[ending]}}
                self._waiting[call.get("tool") or call["method"]].append(entry)
        except OSError as error:
            raise MCPConfigError(
                f"The recording {path} cannot be read: {error.strerror}. {_RECORD}"
            ) from None
        except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise MCPConfigError(f"The file {path} is no recording: {cause}. {_RECORD}") from None

    def answer(self, method: str, params: Message) -> Message:
        if method == "tools/list":
            return {"result": {"tools": self._tools}}
        params = {name: value for name, value in params.items() if name != "_meta"}
        name, arguments = (
            (params["name"], params["arguments"]) if method == "tools/call" else (method, params)
        )
        with self._lock:
            for position, call in enumerate(self._waiting[name]):
                if _matches(call["arguments"], arguments):
                    self._answered[name].append(self._waiting[name].pop(position))
                    return dict(call["response"])
            raise NoAnswer(self._gap(name, arguments))

    def _gap(self, name: str, arguments: Message) -> str:
        recorded = [call["arguments"] for call in (*self._waiting[name], *self._answered[name])]
        shown = _shown(arguments)
        if count := sum(_matches(one, arguments) for one in recorded):
            times = "once" if count == 1 else f"{count} times"
            return f"{self._name} has the call with {shown} only {times}, and it came once more. {_RECORD}"
        if not recorded:
            others = sorted(other for other in self._waiting if self._waiting[other] or self._answered[other])
            return f"{self._name} has no call of it, but of: {', '.join(others) or 'nothing'}. {_RECORD}"

        def differing(one: Message) -> list[str]:
            names = dict.fromkeys([*one, *arguments])
            return [n for n in names if not _matches(one.get(n, _ABSENT), arguments.get(n, _ABSENT))]

        nearest = min(recorded, key=lambda one: (len(differing(one)), -_in_common(_shown(one), shown)))
        return (
            f"{self._name} has no call with {shown}. The nearest has {_shown(nearest)}, "
            f"and differs in {', '.join(map(repr, differing(nearest)))}. {_RECORD}"
        )


def _matches(recorded: Any, given: Any) -> bool:
    if isinstance(recorded, dict) and isinstance(given, dict):
        return recorded.keys() == given.keys() and all(_matches(recorded[key], given[key]) for key in given)
    if isinstance(recorded, list) and isinstance(given, list):
        return len(recorded) == len(given) and all(map(_matches, recorded, given))
    if isinstance(recorded, str) and isinstance(given, str) and HIDDEN in recorded:
        return re.fullmatch(".+".join(map(re.escape, recorded.split(HIDDEN))), given, re.DOTALL) is not None
    return bool(recorded == given) and isinstance(recorded, bool) == isinstance(given, bool)


def _shown(arguments: Message) -> str:
    return cut(json.dumps(arguments, ensure_ascii=False, sort_keys=True), 1000)


def _in_common(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()
