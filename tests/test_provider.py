import json
import subprocess
import sys

from demo.local_airflow import AIRFLOW


def test_airflow_lists_the_provider():
    listed = subprocess.run(
        [*AIRFLOW, "providers", "list", "-o", "plain"], capture_output=True, text=True, check=True
    )
    assert "airflow-provider-mcp" in listed.stdout


def test_discovery_loads_nothing_but_the_providers_info():
    script = (
        "import json, sys; before = set(sys.modules); "
        "from airflow_provider_mcp.provider_info import get_provider_info; get_provider_info(); "
        "new = set(sys.modules) - before; "
        "print(json.dumps([name for name in new if name.split('.')[0] not in sys.stdlib_module_names]))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert sorted(loaded) == ["airflow_provider_mcp", "airflow_provider_mcp.provider_info"]
