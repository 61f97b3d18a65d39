import os
from datetime import timedelta

from airflow.sdk import DAG

from airflow_provider_mcp import Lookup, MCPSyncOperator, sync

with DAG("synced", default_args={"mcp_conn_id": "scripted", "retries": 1, "retry_delay": 1}):
    MCPSyncOperator(
        task_id="contacts",
        for_each=f"{os.environ['OBJECT_STORE']}/contacts.jsonl",
        key="email",
        create=sync.Call("create_contact", "{email: email, name: name}", id="id"),
        lookup=Lookup("find_contacts", "{email: email}", found="ids[0]", lag=timedelta(seconds=2)),
        state_path=f"{os.environ['OBJECT_STORE']}/contacts",
    )
