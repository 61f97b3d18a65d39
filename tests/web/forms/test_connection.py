"""Saving a connection, with the requests that Airflow's form makes."""

import json
import uuid

import pytest

from airflow_provider_mcp.compat import database
from airflow_provider_mcp.compat.plugins import FORM_SHOWS_JSON_AS_TEXT

EXTRA = {
    "secret_headers": {"X-Old": "key-123"},
    "oauth": {"client_secret": "s-456"},
    "env": {"ID": 1234567890123456789, "PORT": 80},
}
SHOWN = EXTRA | {"secret_headers": {"X-Old": "***"}, "oauth": {"client_secret": "***"}}


@pytest.fixture
def conn_id(api):
    fields = {"connection_id": uuid.uuid4().hex, "conn_type": "mcp_server", "password": "token-789"}
    del api.headers["origin"]
    api.post("/connections", json=fields | {"extra": json.dumps(EXTRA)}).raise_for_status()
    api.headers["origin"] = "http://testserver"
    yield fields["connection_id"]
    api.delete(f"/connections/{fields['connection_id']}")


def save(api, conn_id, password="***", **extra):
    fields = {"connection_id": conn_id, "conn_type": "mcp_server", "password": password}
    changed = ["extra", *(["password"] if password != "***" else [])]
    body = fields | {"extra": json.dumps(SHOWN | extra)}
    return api.patch(f"/connections/{conn_id}", params={"update_mask": changed}, json=body)


def stored(conn_id):
    password, extra = database.stored_secrets(conn_id)
    return password, json.loads(extra)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"secret_headers": {"X-New": "***"}}, "Headers: 'X-New' holds ***"),
        ({"secret_headers": '{"X-New": "***"}'}, "Headers: 'X-New' holds ***"),
        ({"secret_headers": {"X-Old": "Bearer ***"}}, "Headers: 'X-Old' holds ***"),
        ({"secret_headers": None, "headers": {"X-Old": "***"}}, "headers: 'X-Old' holds ***"),
        ({"secret_headers": '{"X-Old": "***"'}, "Headers is not valid JSON"),
        ({"secret_headers": "[object Object]"}, "Headers is not valid JSON"),
        ({"secret_headers": '["key-123"]'}, "Headers must be like"),
        ({"oauth": {"secret": "***"}}, "OAuth: 'secret' holds ***"),
        ({"password": "***more"}, "Token or password: it holds ***"),
        ({"password": "**"}, "Token or password: it holds ***"),
        ({"secret_env": {"V": 1.1}}, "Environment: 'V' is a number without quotes"),
        ({"args": ["--id", 1000]}, "Arguments: item 2 is a number without quotes"),
        ({"env": {"ID": 1234567890123456800, "PORT": 80}}, "env: 'ID' is a number without quotes"),
    ],
)
def test_what_would_be_stored_wrongly_is_named_and_nothing_is_saved(api, conn_id, change, problem):
    reply = save(api, conn_id, **change)
    assert (reply.status_code, reply.json()["detail"][: len(problem)]) == (400, problem)
    assert "key-123" not in reply.text
    assert stored(conn_id) == ("token-789", EXTRA)


def test_stars_in_their_own_place_keep_their_values(api, conn_id):
    save(api, conn_id, args="-m 'a b' 1.10").raise_for_status()
    assert stored(conn_id) == ("token-789", EXTRA | {"args": "-m 'a b' 1.10"})


def test_typed_numbers_keep_their_digits(api, conn_id):
    typed = '{"ID": 1234567890123456789, "V": 1.10}'
    save(api, conn_id, secret_env=typed).raise_for_status()
    as_object = {"ID": "1234567890123456789", "V": "1.10"}
    assert stored(conn_id)[1]["secret_env"] == (as_object if FORM_SHOWS_JSON_AS_TEXT else typed)


def test_emptied_token_is_removed(api, conn_id):
    save(api, conn_id, password="").raise_for_status()
    assert stored(conn_id) == (None, EXTRA)


def test_token_stays_if_airflow_refuses_the_rest(api, conn_id):
    body = {"connection_id": "another", "conn_type": "mcp_server", "password": ""}
    assert api.patch(f"/connections/{conn_id}", json=body).status_code == 400
    assert stored(conn_id) == ("token-789", EXTRA)


@pytest.mark.parametrize(("role", "status"), [("viewer", 403), (None, 401)])
def test_whoever_may_not_edit_learns_and_changes_nothing(api_as, conn_id, role, status):
    assert save(api_as(role), conn_id, password="", secret_headers={"X-New": "***"}).status_code == status
    assert stored(conn_id) == ("token-789", EXTRA)


def test_programs_request_is_left_to_airflow(api, conn_id):
    del api.headers["origin"]
    save(api, conn_id, password="", secret_env={"PORT": 8080}).raise_for_status()
    assert stored(conn_id) == ("token-789", EXTRA | {"secret_env": {"PORT": 8080}})


def test_check_that_fails_saves_nothing(api, conn_id, monkeypatch):
    monkeypatch.setattr(database, "with_stars_restored", None)
    assert "nothing was saved" in save(api, conn_id, secret_headers={"X-New": "***"}).json()["detail"]
    assert stored(conn_id) == ("token-789", EXTRA)
