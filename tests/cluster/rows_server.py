"""The official SDK's server, which lists the lines of a file that outlives it: ``... PORT FILE``."""

import sys
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

PAGE = 200
server = MCPServer("rows", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def list_rows(cursor: int = 0) -> dict[str, Any]:
    ids, end = Path(sys.argv[2]).read_text().split("\n")[:-1], cursor + PAGE
    return {"rows": [{"id": int(n)} for n in ids[cursor:end]], "next": end if end < len(ids) else None}


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
