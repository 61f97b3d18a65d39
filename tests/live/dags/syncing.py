from datetime import timedelta

from airflow.sdk import DAG

from airflow_provider_mcp import Lookup, MCPSyncOperator, MCPToolOperator, sync

DEFAULTS = {"mcp_conn_id": "{{ dag_run.conf.conn }}"}

with DAG("approved_sync", default_args=DEFAULTS):
    MCPSyncOperator(
        task_id="contacts",
        for_each="{{ dag_run.conf.folder }}/rows.jsonl",
        key="email",
        create=sync.Call("create_contact", "{email: email, name: name}", id="id"),
        state_path="{{ dag_run.conf.folder }}/state",
        rejects_path="{{ dag_run.conf.folder }}/rejects.jsonl",
        concurrency=1,
        approve=True,
    )

with DAG("looked_up", default_args=DEFAULTS):
    MCPToolOperator(
        task_id="call",
        tool="create_contact",
        arguments={"email": "ann@example.com", "name": "Ann"},
        select="id",
        lookup=Lookup("find_contacts", "{email: email}", found="ids[0]", lag=timedelta(seconds=12)),
    )
