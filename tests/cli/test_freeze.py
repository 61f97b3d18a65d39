import json
import runpy

import pytest

from tests.servers.scripted import structured


def step(arguments, result, tool="write", **more):
    return {
        "tool": tool,
        "arguments": arguments,
        "result": result,
        "status": "success",
        "truncated": [],
    } | more


@pytest.fixture
def frozen(cli, conn, tmp_path):
    def freeze(prompt, *steps, status="success"):
        record = {"kind": "agent", "status": status, "arguments": {"prompt": prompt}}
        (tmp_path / "trace.json").write_text(
            json.dumps(record | {"steps": [s | {"conn_id": conn} for s in steps]})
        )
        code, _, err = cli("freeze", tmp_path / "trace.json", "-o", path := tmp_path / f"frozen_{conn}.py")
        return (path.read_text(), runpy.run_path(str(path))["dag"]) if code == 0 else (err, None)

    return freeze


def test_fields_are_wired_and_text_stays_text(frozen, run_dag, server):
    server.add_tool("odd name\n", lambda _: structured({"id": "new-id"}))
    sly = '{{ 7 * 7 }}\'\nimport os  # """'
    _, dag = frozen(
        sly,
        step({"class": sly}, {"id": "old-id"}, "odd name\n"),
        step({}, None, status="failed"),
        step({"ids": ["old-id", 5]}, None),
        step({}, None, "read"),
    )
    assert run_dag(dag).state == "success"
    assert server.calls == [("odd name\n", {"class": sly}), ("write", {"ids": ["new-id", 5]}), ("read", {})]


def test_doubts_are_comments(frozen):
    source, dag = frozen(
        "2 * 5 + 10",
        step({"a": 2, "b": 5, "password": "***"}, 10),
        step({"a": 10, "b": 10}, {"rows": [{"id": 77}]}, truncated=["result"]),
        step({"id": 77}, None),
    )
    assert "# A guess: it also equals a value in the prompt.\n        a=write," in source
    assert "# A guess: taken from the prompt, though it also equals write.\n        b=dag.param(" in source
    assert "# This equals write_2['rows'][0]['id']" in source
    assert "Its result was cut" in source
    assert "Param(),  # Masked or cut" in source
    assert not dag.params.get_param("write_password").has_value


def test_failed_run_is_refused(frozen):
    assert "Only a run that succeeded" in frozen("", step({}, 1), status="failed")[0]


def test_edits_of_a_frozen_dag_outlast_the_next_freeze(frozen, tmp_path, conn):
    for edit in ("# first", "# second"):
        (tmp_path / f"frozen_{conn}.py").write_text(edit)
        frozen("", step({}, 1))
    frozen("", step({}, 1))
    assert [path.read_text() for path in sorted(tmp_path.glob("*.bak"))] == ["# first", "# second"]
