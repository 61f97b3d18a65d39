import logging

from airflow_provider_mcp import MCPHook
from tests.servers.scripted import structured


def test_log_has_the_size_of_a_result_and_a_masked_preview(conn, server, caplog):
    server.add_tool("rows", lambda given: structured([{"said": given["password"]}] * 1000))
    with caplog.at_level(logging.INFO, "airflow_provider_mcp"):
        MCPHook(conn).call_tool("rows", {"password": "open-sesame"})
    (line,) = [message for message in caplog.messages if "answered in" in message]
    assert 'with 23,001 characters in 1,000 items: [{"said": "***"}, ' in line
    assert len(line) < 400


def test_preview_of_a_lone_surrogate_can_be_written(conn, server, caplog):
    server.add_tool("odd", lambda _: structured({"text": "a\ud800"}))
    with caplog.at_level(logging.INFO, "airflow_provider_mcp"):
        MCPHook(conn).call_tool("odd")
    assert rb'{"text": "a\\ud800"}' in caplog.text.encode()


def test_first_calls_are_logged_and_then_their_number(conn, caplog, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.records.call_log.PROGRESS_SECONDS", 3600)
    with caplog.at_level(logging.INFO, "airflow_provider_mcp"), MCPHook(conn).session() as session:
        for number in range(50):
            session.call_tool("read", {"n": number})
    assert sum("Calling tool" in message for message in caplog.messages) == 20
    assert caplog.messages[-1] == "Making call 21. Only the first 20 are logged one by one."
