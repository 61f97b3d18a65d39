"""Results on their way to a terminal, a pipe or a file."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from airflow_provider_mcp.exceptions import MCPConfigError

_PIPE_WIDTH = 200
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def inert(text: str) -> str:
    """A terminal would obey the control characters in a server's text."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text.replace("\r\n", "\n"))


def write_text(out: TextIO, text: str) -> None:
    text = inert(text) if out.isatty() else text
    print(text.encode(out.encoding, "backslashreplace").decode(out.encoding), file=out, flush=True)


def write_json(out: TextIO, value: Any) -> None:
    write_text(out, json.dumps(value, indent=2, ensure_ascii=False, default=str))


def write_table(out: TextIO, headers: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    def plain(text: str) -> Text:
        # rich would read a str as markup.
        return Text(inert(text).encode(errors="replace").decode())

    table = Table(*(Column(plain(header), overflow="fold") for header in headers), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(plain, row))
    Console(file=out, width=None if out.isatty() else _PIPE_WIDTH).print(table)


def write_file(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise MCPConfigError(f"{path} cannot be written: {error.strerror}.") from None
