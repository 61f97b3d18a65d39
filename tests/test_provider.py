import graphlib
import importlib.metadata
import json
import re
import subprocess
import sys

import grimp

from demo.local_airflow import AIRFLOW

# Not the path of a checkout, which may hold the package's name.
OURS = r"airflow_provider_mcp|'airflow-provider-mcp'|mcp_server|mcp_provider|'mcp'|MCPHook|MCPPlugin"


def test_airflow_lists_the_provider():
    listed = subprocess.run(
        [*AIRFLOW, "providers", "list", "-o", "plain"], capture_output=True, text=True, check=True
    )
    assert "airflow-provider-mcp" in listed.stdout


def warnings_at_discovery(python, **where):
    """What Airflow warns of about an MCP provider while it loads hooks, forms, links and plugins."""
    script = (
        "from airflow.providers_manager import ProvidersManager; from airflow import plugins_manager; "
        "manager = ProvidersManager(); manager.connection_form_widgets, manager.extra_links_class_names; "
        "plugins_manager.get_plugin_info(); "
        "print([hook.package_name for name, hook in manager.hooks.items() if name.startswith('mcp')])"
    )
    command = [python, "-W", "default", "-c", script]
    said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, **where).splitlines()
    assert any(line.startswith("[") and "'airflow-provider-mcp'" in line for line in said), said
    return [line for line in said if re.search("(?i)warning|error", line) and re.search(OURS, line)]


def test_common_ai_beside_it_causes_no_warning():
    assert importlib.metadata.version("apache-airflow-providers-common-ai")
    assert warnings_at_discovery(sys.executable) == []


def test_discovery_loads_nothing_but_the_providers_info():
    script = (
        "import json, sys; before = set(sys.modules); "
        "from airflow_provider_mcp.provider_info import get_provider_info; get_provider_info(); "
        "new = set(sys.modules) - before; "
        "print(json.dumps([name for name in new if name.split('.')[0] not in sys.stdlib_module_names]))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert sorted(loaded) == ["airflow_provider_mcp", "airflow_provider_mcp.provider_info"]


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("airflow_provider_mcp", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
