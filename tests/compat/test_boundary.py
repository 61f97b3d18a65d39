"""Nothing outside ``compat`` knows Airflow's version, or its private parts."""

import ast
import re

from demo.processes import ROOT

PACKAGE = ROOT / "airflow_provider_mcp"
SOURCES = {
    str(path.relative_to(PACKAGE)): path.read_text()
    for path in PACKAGE.rglob("*.py")
    if path.parent.name != "compat"
}
PUBLIC = re.compile(
    r"airflow\.(sdk(\.log|\.exceptions)?|configuration|plugins_manager|triggers\.base|providers\..+)(\.\w+)?"
)
INNER = re.compile(r"airflow\.sdk\.(_|api|bases|definitions|execution_time)")


def imports_of(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_compat_tests_the_version():
    assert [name for name, source in SOURCES.items() if "AIRFLOW_V_" in source] == []


def test_only_compat_imports_the_private_parts():
    private = [
        (name, imported)
        for name, source in SOURCES.items()
        for imported in imports_of(source)
        if imported.split(".")[0] == "airflow" and (INNER.match(imported) or not PUBLIC.fullmatch(imported))
    ]
    assert private == []
