"""A list tool with a cursor, on the scripted server."""

from airflow_provider_mcp import paging
from tests.servers.scripted import structured

BY_CURSOR = paging.Cursor("after", next="pageInfo.endCursor", more="pageInfo.hasNextPage")
_ARGUMENTS = {"repo": "string", "since": "integer", "after": "string", "perPage": "integer"}


class Issues:
    """``rows`` have an ``id``, and the number ``at`` that ``since`` is compared with."""

    def __init__(self, server, count=0, **definition):
        self.rows = [{"id": n, "at": n} for n in range(count)]
        schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in _ARGUMENTS.items()}}
        server.add_tool("list_issues", self.page, schema, **definition)

    def page(self, arguments):
        rows = [row for row in self.rows if row["at"] >= arguments.get("since", 0)]
        start = int(arguments.get("after", 0))
        end = start + arguments.get("perPage", 50)
        return structured(
            {"issues": rows[start:end], "pageInfo": {"endCursor": str(end), "hasNextPage": end < len(rows)}}
        )
