import os

from airflow.sdk import DAG, ObjectStoragePath, task

from airflow_provider_mcp import JobPolling, MCPBatchOperator, MCPToolOperator, shared_session

MACROS = {"worker": os.environ.get("WORKER")}
# As templates, since Airflow cannot store a DAG that holds them as literals.
AWKWARD = {"text": "a{{ '%c' % 0 }}b", "n": "{{ 2 ** 70 }}"}
JOB = JobPolling(
    status_tool="job_status",
    status_arguments="{job: job}",
    state="state",
    finished="done",
    failed="error",
    poll_interval=1,
)

with DAG("one_session", user_defined_macros=MACROS), shared_session("scripted"):
    for name in ("east", "west"):
        arguments = {"worker": "{{ worker }}"}
        MCPToolOperator(task_id=name, queue=name, mcp_conn_id="scripted", tool="note", arguments=arguments)

with DAG("deferred_call"):
    MCPToolOperator(task_id="call", mcp_conn_id="scripted", tool="long", arguments={"a": 1}, deferrable=True)


@task(queue="west")
def read(value):
    return ascii(sorted(value.items()))


with DAG("awkward", default_args={"mcp_conn_id": "scripted", "queue": "east", "retries": 1}):
    read(MCPToolOperator(task_id="call", tool="awkward", arguments=AWKWARD).output)
    MCPBatchOperator(task_id="batch", tool="awkward", arguments=[AWKWARD] * 2)
    task(lambda ti: ti.xcom_push("mcp_call", {"status": "success", "try_number": "x"}), task_id="foreign")()
    MCPToolOperator(task_id="refused", tool="awkward_error", retries=1, retry_delay=0, idempotent=True)

with DAG("large", default_args={"mcp_conn_id": "scripted", "queue": "east"}):
    call = MCPToolOperator(task_id="call", tool="large", files_path=f"{os.environ['OBJECT_STORE']}/files")

    @task(queue="west")
    def measure(text, files):
        return [len(text), ObjectStoragePath(files[0]["uri"]).read_bytes().decode()]

    measure(call.output, call.output["mcp_files"])

with DAG("writes", params={"count": 1}, default_args={"retries": 3, "retry_delay": 1}, max_active_tasks=200):

    @task
    def numbers(start, params):
        return list(range(start, params["count"], 3))

    KINDS = {
        "plain": {"mcp_conn_id": "ledger", "tool": "write"},
        "in_session": {"mcp_conn_id": "old_ledger", "tool": "write"},
        "job": {"mcp_conn_id": "ledger", "tool": "start_job", "job": JOB, "deferrable": True, "select": "n"},
    }
    for start, (name, options) in enumerate(KINDS.items()):
        arguments = numbers(start).map(lambda n: {"n": n})
        MCPToolOperator.partial(task_id=name, max_active_tis_per_dag=3, **options).expand(arguments=arguments)
