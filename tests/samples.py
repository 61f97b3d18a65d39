"""The code blocks of the README and the docs."""

import re
import textwrap
from typing import NamedTuple

from demo.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Sample(NamedTuple):
    page: str
    language: str
    code: str

    @property
    def kind(self):
        """Which test runs it."""
        if self.language == "python":
            return "dag" if re.search(r"\bDAG\(|@dag|build_dags\(", self.code) else "script"
        if self.code.startswith("airflow-mcp import"):
            return "import"
        if self.language == "sh":
            return "freeze" if self.code.startswith("airflow-mcp freeze") else self.code.split()[0]
        return self.language


ALL = [
    Sample(page.stem, language, textwrap.dedent(code))
    for page in PAGES
    if page.stem not in ("recipes", "tutorial")  # Their steps build on each other, in tests of their own.
    for language, code in re.findall(r"(?ms)^ *```(\w+)\n(.*?)^ *```", page.read_text())
]


def samples(kind):
    found = [sample for sample in ALL if sample.kind == kind]
    assert found
    return found
