"""The generated text. tests/peers/test_stubs.py gives it to mypy and pyright."""

import ast
import inspect
import random
import runpy
import subprocess
import sys

import pytest
from airflow.sdk import BaseOperator

from airflow_provider_mcp import (
    MCPBatchOperator,
    MCPExtractOperator,
    MCPToolOperator,
    MCPWatch,
    jinja,
)
from airflow_provider_mcp.cli.stubs.module import names_for, origin_of, sources
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.tool import read_tools
from demo.processes import ROOT
from tests.cli.stubs.checkers import write_stubs
from tests.cli.stubs.hostile import PIECES, hostile_tools
from tests.cli.stubs.usage import GIT, write_usage
from tests.contract.test_public_names import parameters_of
from tests.schema.helpers import object_of


def stub_of(entries):
    return sources(read_tools(entries), "git.mcp.json", "git")[".pyi"]


def members(source, name):
    (found,) = (node for node in ast.parse(source).body if getattr(node, "name", None) == name)
    return found.body


def calls_in(source):
    return [ast.unparse(node.func) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(20))
def test_servers_text_stays_inside_its_quotes(seed):
    entries = hostile_tools(random.Random(seed), 25)
    source = stub_of(entries)
    compile(source.encode(), "stub", "exec")
    assert calls_in(source) == ["TypeVar"]
    assert source.replace("\n", "").isprintable()
    comments = [
        [line for line in text.splitlines() if line.startswith("#")] for text in (source, stub_of([]))
    ]
    assert comments[0][3:] == comments[1][3:]
    assert origin_of(source, "stub").connection == "git"
    keys = [node.args.args[1].annotation for node in members(source, "_Session") if hasattr(node, "args")]
    names = {tool.name for tool in read_tools(entries) if tool.name.isprintable()}
    assert {key.slice.value for key in keys[:-1]} == names


@pytest.mark.parametrize("text", [piece for piece in PIECES if piece.isprintable() and piece.strip()])
def test_description_and_choice_are_kept_as_they_are(text):
    source = stub_of([{"name": "t", "description": text, "inputSchema": object_of({"x": {"enum": [text]}})}])
    (call,) = members(source, "_Call_t")
    assert ast.get_docstring(call) == text
    assert f"Literal[{text!r}]" in ast.unparse(call.args)


def test_names_of_a_catalog_and_a_connection_are_no_code():
    for text in PIECES:
        source = sources([], f"{text}.json", text)[".py"]
        (built,) = (node for node in ast.walk(ast.parse(source.encode())) if isinstance(node, ast.Call))
        assert (built.args[0].value, built.keywords[0].value.value) == (text, f"{text}.json")


@pytest.mark.parametrize(
    ("catalog", "names"),
    [
        ("git.mcp.json", ("git_mcp", "git")),
        ("My-Server.json", ("my_server_mcp", "my_server")),
        ("class.mcp.json", ("class_mcp", "class_tools")),
        ("list.mcp.json", ("list_mcp", "list_tools")),
        ("127.0.0.1.mcp.json", ("tools_127_0_0_1_mcp", "tools_127_0_0_1")),
    ],
)
def test_module_is_named_after_the_catalog(catalog, names):
    assert names_for(catalog) == names


def test_docs_hold_descriptions_defaults_and_nested_fields():
    (call,) = members(stub_of(GIT), "_Task_git_log")
    assert ast.get_docstring(call).splitlines() == [
        "Shows the commits.",
        "",
        ":param repo_path: The repository's folder.",
        ":param max_count: Default: 10.",
        ":param authors: Fields: name, email.",
    ]


def test_circular_list_ends():
    schema = object_of({"x": {"$ref": "#/$defs/a"}}, **{"$defs": {"a": {"type": "array"}}})
    schema["$defs"]["a"]["items"] = {"$ref": "#/$defs/a"}
    assert "_List[Any]" in stub_of([{"name": "t", "inputSchema": schema}])


def test_every_typed_attribute_is_that_tool_at_run_time(tmp_path):
    write_stubs(tmp_path, "git", GIT + hostile_tools(random.Random(0), 200))
    git = runpy.run_path(str(tmp_path / "git_mcp.py"))["git"]
    body = members((tmp_path / "git_mcp.pyi").read_bytes(), "_Tools")[1:]
    keyed = [node for node in body if getattr(node, "decorator_list", None)][:-1]
    tools = {node.returns.id: node.args.args[1].annotation.slice.value for node in keyed}
    typed = {node.target.id: node.annotation.id for node in body if isinstance(node, ast.AnnAssign)}
    assert {"git_diff", "天气"} <= typed.keys()
    for attribute, kind in typed.items():
        name = getattr(git, attribute).tool.name
        assert name == tools.get(kind, name)


def test_dag_that_the_checkers_pass_is_built(tmp_path, monkeypatch):
    write_usage(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    built = runpy.run_path(str(tmp_path / "right.py"))
    assert built["watching"].task_ids == ["changes", "git_log"]
    assert built["typed"]().get_task("git_log").arguments["max_count"] == "{{ params.n }}"


def test_typed_options_are_those_of_the_operators():
    def names(*things):
        subjects = {"tool", "uri", "event"}
        return {one.name for thing in things for one in parameters_of(thing)} - {"kwargs", *subjects}

    task = members((ROOT / "airflow_provider_mcp/typed.pyi").read_text(), "Task")
    typed = {method.name: {one.arg for one in method.args.kwonlyargs} for method in task}
    assert typed["watch"] == names(MCPWatch)
    ours = names(MCPToolOperator, MCPBatchOperator, MCPExtractOperator, MCPWatch) - {"name", "arguments"}
    real = ours | inspect.signature(BaseOperator.__init__).parameters.keys() - {"self", "kwargs"}
    assert typed["override"] == real if AIRFLOW_V_3_3_PLUS else typed["override"] > real


def test_jinja_refuses_what_is_no_template():
    with pytest.raises(MCPConfigError, match=r"such as '\{\{ params.limit }}', got 'ten'"):
        jinja("ten")


def test_writing_stubs_needs_no_airflow():
    script = "import sys, airflow_provider_mcp.cli.stubs.files; sys.exit('airflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
