"""Syncs to the reference memory server, and to MCP Alchemy over SQLite."""

import json
import sqlite3
from contextlib import closing

import pytest

from airflow_provider_mcp import Bulk, Lookup, MCPSyncOperator, parsers, sync
from tests.dag_runs import new_dag
from tests.peers.programs import NODE_ENV, node_program, program


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def night(run_dag, tmp_path):
    """Run the sync on these rows, and return its counts that are not zero."""

    def run(rows, state="state", **options):
        source = tmp_path / "rows.jsonl"
        source.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        with new_dag() as dag:
            MCPSyncOperator(task_id="sync", for_each=source, state_path=tmp_path / state, **options)
        done = run_dag(dag)
        assert done.state == "success", done.error("sync")
        return {name: count for name, count in done.value("sync").items() if count}

    return run


def test_memory_server_follows_the_source_in_bulk(night, connect, tmp_path):
    graph = tmp_path / "memory.jsonl"
    env = NODE_ENV | {"MEMORY_FILE_PATH": str(graph)}
    options = {
        "mcp_conn_id": connect(command=node_program("mcp-server-memory"), env=env),
        "key": "name",
        "create": sync.Call(
            "create_entities",
            "{name: name, entityType: kind, observations: [note]}",
            bulk=Bulk("entities", size=25, results="entities"),
        ),
        "delete": sync.Call("delete_entities", "name", bulk=Bulk("entityNames", size=25)),
        # The search also finds "person 10" for "person 1", and found cannot read the row.
        "lookup": Lookup("open_nodes", "{names: [name]}", found="entities[0].name"),
        "max_deletes": 30,
    }

    def people(numbers):
        return [{"name": f"person {n}", "kind": "person", "note": f'O\'Neil says "{n}"'} for n in numbers]

    def assert_holds(rows):
        held = [[one["name"], one["entityType"], *one["observations"]] for one in lines(graph)]
        assert sorted(held) == sorted(list(row.values()) for row in rows)

    first, second = people(range(60)), people(range(30, 70))
    assert night(first, **options) == {"created": 60}
    assert_holds(first)
    assert night(second, **options) == {"created": 10, "deleted": 30, "unchanged": 30}
    assert_holds(second)
    # The server leaves a name that it has out of its reply, so without the lookup this would fail.
    third = people(range(30, 71))
    assert night(third, state="rebuilt", **options) == {"created": 1, "unchanged": 40}
    assert_holds(third)


def test_sql_table_follows_the_source_and_a_refused_row_is_tried_again(night, connect, tmp_path):
    database, rejects = tmp_path / "crm.db", tmp_path / "rejects.jsonl"

    def execute(query):
        with closing(sqlite3.connect(database)) as connection, connection:
            return connection.execute(query).fetchall()

    def statement(query, params, **options):
        return sync.Call("execute_query", f"{{query: '{query}', params: {params}}}", **options)

    # Nothing but the sync keeps an address from being there twice.
    execute("CREATE TABLE contacts (id INTEGER PRIMARY KEY, email TEXT, name TEXT, age INT CHECK (age > 0))")
    execute("INSERT INTO contacts VALUES (41, 'ann@example.com', 'Anne', 29)")
    the_id = parsers.Regex(r"id: (?P<id>\d+)|No rows returned")
    options = {
        "mcp_conn_id": connect(
            command=program("sql/bin/mcp-alchemy"), env={"DB_URL": f"sqlite:///{database}"}
        ),
        "key": "email",
        "create": statement(
            "INSERT INTO contacts (email, name, age) VALUES (:email, :name, :age) RETURNING id",
            "{email: email, name: name, age: age}",
            parser=the_id,
            id="id",
        ),
        "update": statement(
            "UPDATE contacts SET name = :name, age = :age WHERE id = :id",
            "{id: _id, name: name, age: age}",
        ),
        "delete": statement("DELETE FROM contacts WHERE id = :id", "{id: _id}"),
        "lookup": Lookup(
            "execute_query",
            "{query: 'SELECT id FROM contacts WHERE email = :email', params: {email: email}}",
            parser=the_id,
            found="id",
        ),
        "rejects_path": rejects,
    }
    ann = {"email": "ann@example.com", "name": "Ann", "age": 30}
    bob = {"email": "o'brien@example.com", "name": 'Bob "Ø" O\'Brien; -- :age', "age": 40}
    cy = {"email": "cy@example.com", "name": "Cy", "age": -1}

    def assert_holds(*rows):
        assert execute("SELECT email, name, age FROM contacts ORDER BY id") == [
            tuple(r.values()) for r in rows
        ]

    # The server reports its refusal as a success whose text opens with "Error".
    assert night([ann, bob, cy], **options) == {"created": 1, "updated": 1, "rejected": 1}
    assert_holds(ann, bob)
    ((row, message),) = [(one["row"], one["message"]) for one in lines(rejects)]
    assert row == cy
    assert "CHECK constraint failed" in message

    bob["age"], cy["age"] = 41, 1
    assert night([cy, bob], **options) == {"created": 1, "updated": 1, "deleted": 1}
    assert_holds(bob, cy)
    assert night([bob, cy], **options) == {"unchanged": 2}
