"""
How often ``airflow-mcp extract`` prints a task that gets exactly all rows, on servers built after real tools.

The command sees a list of many pages, or one that fits into a page. The task always runs on the long one.
"""

from __future__ import annotations

import io
import json
import os
import re
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from airflow_provider_mcp import MCPExtractOperator, MCPHook
from airflow_provider_mcp.cli.main import main as command
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.schema.argument_paths import argument_at
from airflow_provider_mcp.schema.outline import Field, field_of, outline
from benchmarks.paged_tools import OTHERS, TRUTH, answer, row
from tests.servers.scripted import ScriptedServer

LONG, SHORT, DEFAULT_SIZE = 87, 7, 20
SIZES = ("limit", "perPage", "per_page", "pageSize", "page_size", "count")
VERDICTS = ("right", "said it could not", "wrong")


def definition(catalog: str, name: str, argument: str) -> dict[str, Any]:
    if catalog != "-":
        file = Path(os.environ["MCP_TEST_DATA"], "catalogs", f"{catalog}.json")
        return next(tool for tool in json.loads(file.read_bytes())["tools"] if tool["name"] == name)
    top, _, inner = argument.partition(".")
    node = {"type": "object", "properties": {inner: {"type": "integer"}}} if inner else {"type": "string"}
    return {"inputSchema": {"type": "object", "properties": {top: node, "limit": {"type": "integer"}}}}


def example(field: Field) -> Any:
    if field.choices:
        return field.choices[0]
    if "array" in field.types:
        return [example(field_of("", field.schema.get("items"), field.schema))]
    return 1 if {"integer", "number"} & set(field.types) else "ABC"


def verdict(server: ScriptedServer, case: list[str], seen: int) -> tuple[str, int]:
    catalog, name, argument, kind, shape = case
    tool, total = definition(catalog, name, argument), seen
    fields = outline(tool["inputSchema"])
    default = next((f.schema.get("default") for f in fields if f.name in SIZES), None) or DEFAULT_SIZE

    def handle(arguments: dict[str, Any]) -> dict[str, Any]:
        size = next((arguments[key] for key in SIZES if arguments.get(key)), default)
        return answer(kind, shape, argument_at(arguments, argument), min(int(size), 50), total)

    server.tools.clear()
    server.calls.clear()
    server.add_tool(name, handle, tool["inputSchema"], description=tool.get("description", ""))
    pairs = [f"{field.name}:={json.dumps(example(field))}" for field in fields if field.required]
    out, errors = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(errors):
        command(["extract", "paged", name, "--idempotent", *pairs])
    calls, total = len(server.calls), LONG
    if not calls:
        raise RuntimeError(f"{name} was never called: {errors.getvalue()}")
    out.seek(0)
    code = "".join(out.read().partition("from airflow")[1:])
    if not code or "# NOT PROVEN" in code:
        return "said it could not", calls
    names: dict[str, Any] = {}
    exec(code, names)
    task = next(value for value in names.values() if isinstance(value, MCPExtractOperator))
    options = {"rows": task.rows, "paging": task.paging, "parser": task.parser, "idempotent": task.idempotent}
    try:
        rows = list(MCPHook("paged").iter_rows(task.tool, task.arguments, **options))
    except MCPError:
        return "wrong", calls
    ids = [re.findall(r"\br\d{4}\b", str(each)) for each in rows]
    is_whole = shape in ("redis", "names") or all("Row " in str(each) for each in rows)
    return "right" if is_whole and ids == [[row(n)["id"]] for n in range(LONG)] else "wrong", calls


def report(server: ScriptedServer, title: str, table: str) -> None:
    lines = [line.split() for line in table.strip().splitlines()]
    cases = [[catalog, name, *rest] for catalog, names, *rest in lines for name in names.split(",")]
    for seen in (LONG, SHORT):
        results = [verdict(server, case, seen) for case in cases]
        shapes = {word: Counter[str]() for word in VERDICTS}
        for case, (word, _) in zip(cases, results, strict=True):
            shapes[word][case[-1]] += 1
        counts = ", ".join(f"{word} {shapes[word].total()}" for word in VERDICTS)
        share, calls = shapes["right"].total() / len(cases), [calls for _, calls in results]
        print(f"  {len(cases)} {title}, guessed on {seen} rows: {counts} ({share:.0%} right)")
        print(f"    calls: mean {sum(calls) / len(calls):.1f}, most {max(calls)}")
        for word in VERDICTS[1:]:
            if shapes[word]:
                print(f"    {word}: " + ", ".join(f"{shape} {n}" for shape, n in shapes[word].items()))


def main() -> None:
    if "MCP_TEST_DATA" not in os.environ:
        print("  Skipped: set MCP_TEST_DATA to a folder that has real servers' catalogs in catalogs/.")
        return
    print("  The schemas are real. How each tool pages, and its result's shape, are model-labelled.")
    with ScriptedServer() as server:
        os.environ["AIRFLOW_CONN_PAGED"] = json.dumps({"conn_type": "mcp_server", "host": server.url})
        report(server, "tools of the catalogs", TRUTH)
        report(server, "made-up tools", OTHERS)


if __name__ == "__main__":
    main()
