"""Which tests the older Airflows run. A test that is not listed here runs on every version."""

# These touch Airflow not at all, or only through parts that the other tests cover on every version.
SAME_ON_EVERY_VERSION = (
    "authoring/test_dag_factory.py",
    "authoring/test_shared_session.py",
    "cli/importing/test_client_config.py",
    "cli/importing/test_registry.py",
    "cli/importing/test_values.py",
    "cli/test_commands.py",
    "cli/test_extract.py",
    "cli/test_field_rows.py",
    "cli/test_stubs.py",
    "client/",
    "faults/",
    "hooks/test_sdk_server.py",
    "live/test_docs.py",
    "live/test_never_down.py::test_wrong_settings",
    "operators/test_long_extracts.py::TestChildren",
    "operators/test_real_shapes.py",
    "files/",
    "incremental/",
    "paging/",
    "parsers/",
    "results/",
    "writes/test_rules.py",
    "schema/",
    "test_docs.py",
    "testing/",
)
# These run no DAG, but start a process for each sample or take thousands of turns.
_SLOW = ("faults/", "test_docs.py")


def marker_of(item):
    name = item.nodeid.removeprefix("tests/")
    if not name.startswith(SAME_ON_EVERY_VERSION):
        return "by_version"
    runs_dags = name.startswith("live/") or {"run_dag", "live"} & set(item.fixturenames)
    return None if runs_dags or name.startswith(_SLOW) else "cheap"
