"""Which tests the older Airflows run. A test that is not listed here runs only on the newest."""

# What differs by version, and what the four promises rest on.
BY_VERSION = (
    "authoring/test_tools.py",
    "compat/test_",
    "contract/test_stored_formats.py",
    "live/test_ledger.py",
    "operators/test_extract.py::test_mapped",
    "operators/test_long_extracts.py::test_retry",
    "operators/test_review.py",
    "operators/test_values_out.py::test_output",
    "sensors/",
    "state/test_store.py",
    "state/test_upkeep.py",
    "test_provider.py",
    "triggers/",
    "watch/test_changes.py",
    "web/",
    "writes/",
)
# The versions between share their code with the newest or with the oldest.
ON_OLDEST = (
    "agent/test_operator.py",
    "assets/",
    "live/test_main_job.py",
    "live/test_monitoring.py",
    "live/test_published.py",
    "live/test_questions.py",
    "live/test_watch.py",
    "operators/test_extract.py::TestIncrements",
    "state/test_task.py",
    "watch/test_events.py::test_each",
)
# These run no DAG, but start a process for each sample or take thousands of turns.
_SLOW = ("faults/", "live/", "test_docs.py", "test_recipes.py")


def marker_of(item):
    name = item.nodeid.removeprefix("tests/")
    if name.startswith(BY_VERSION):
        return "by_version"
    if name.startswith(ON_OLDEST):
        return "on_oldest"
    runs_dags = {"run_dag", "live"} & set(item.fixturenames)
    return None if runs_dags or name.startswith(_SLOW) else "cheap"
