"""DAGs that use stubs. A checker must flag each line of MISTAKES, and nothing else."""

import shutil

from demo.processes import ROOT
from tests.cli.stubs.checkers import write_stubs
from tests.schema.helpers import BOOLEAN, INTEGER, NULL, NUMBER, STRING, list_of, object_of

RELEASED = ROOT / "tests" / "contract" / "version_1" / "stubs"
LOG = {
    "repo_path": STRING | {"description": "The repository's folder."},
    "max_count": INTEGER | {"default": 10},
    "order": {"enum": ["newest", "oldest"]},
    "since": {"anyOf": [STRING, NULL]},
    "files": list_of(STRING),
    "ratio": NUMBER,
    "merges": BOOLEAN,
    "authors": list_of({"$ref": "#/$defs/Author"}),
}
AUTHOR = {"$defs": {"Author": object_of({"name": STRING, "email": STRING})}}
GIT = [
    {
        "name": "git_log",
        "description": "Shows the commits.",
        "inputSchema": object_of(LOG, required=["repo_path"], **AUTHOR),
        "annotations": {"readOnlyHint": True},
    },
    {"name": "git-diff", "inputSchema": object_of({"from": STRING, "depth": INTEGER, "self": INTEGER})},
    {"name": "import", "inputSchema": object_of({"X-Key": STRING, "n": INTEGER}, required=["X-Key"])},
    {"name": "open", "inputSchema": object_of({"n": INTEGER}, additionalProperties=True)},
    {"name": "closed", "inputSchema": object_of({}, additionalProperties=False)},
    *({"name": name} for name in ("a-b", "a.b", "2fa", "_hidden", "str", "float", "overload", "天气")),
]
OWN_SESSION = [{"name": "session", "inputSchema": object_of({"n": INTEGER})}]

START = """\
# pyright: reportUnusedExpression=false
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, dag, task
from airflow.sdk.definitions.template import literal
from airflow_provider_mcp import build_dags, jinja, paging, parsers, publish_as_tool
from git_mcp import git
from own_mcp import own
from weather_mcp import weather

@task
def count(commits: list[dict[str, Any]]) -> int:
    return len(commits)

@dataclass
class Author:
    name: str

"""
RIGHT = """\
@task
def steps() -> Any:
    with git.session(call_timeout=5) as s:
        s["import"](**{"X-Key": "k"})
        s.git_log.override(select="[0]", parser=parsers.Json())(repo_path=".", files=["a"])
        return s.git_log(repo_path=".", max_count=3)["any"][0]

@dag()
def typed(limit: int = 3, order: str = "newest") -> None:
    log = git.git_log(repo_path="{{ params.path }}", max_count=jinja("{{ params.n }}"), order="{{ ds }}")
    git.git_log(repo_path=log["path"], max_count=count(log), files=log, merges=log["merges"])
    git.git_log(repo_path=literal("{{ x }}"), max_count=limit, order=order, files=["a", log["file"]])
    files, authors = ["a"], [{"name": "Ada"}]
    git.git_log(repo_path=Path("."), since=date.today(), ratio=Decimal(1), files=files, authors=authors)
    git.git_log(repo_path=".", max_count=None, ratio=1, files=("a",), authors=[Author("Ada")]) >> steps()
    here = git.git_log.override(select="[0]", retries=2, pool="git").partial(repo_path=".")
    here(max_count=1)
    here.override(task_id="mapped").partial(order="oldest").expand(max_count=[1, 2], files=[["a"]])
    here.expand(max_count=log.map(len))
    here.expand_kwargs([{"max_count": 1}])
    here.expand_kwargs(log)
    here.override(concurrency=2, on_error="collect").batch([{"max_count": 1}])
    here.batch(count(log))
    git.git_log.override(paging=paging.Cursor("repo_path", next="next")).extract(max_count=5)
    git.git_diff(depth=1, self=2)
    git["git-diff"](**{"from": "main"})
    git.git_diff.partial(**{"from": "main"}).expand(depth=[1])
    git["import"](n=1, **{"X-Key": "k"})
    git.open(n=1, other="x")
    git.closed()
    git["a-b"]() >> git["2fa"]() >> git["_hidden"]() >> git.str() >> git.overload() >> git.天气()
    own.session(n=1)
    for name in own:
        own[name]()
    publish_as_tool(weather.get_weather(city="Oslo")["temperature"], description="Oslo.")

typed()
watch = git.git_log.watch(name="commits", arguments={"repo_path": "."}, key="hash", poll_interval=5)
with DAG("watching", schedule=watch.asset) as watching:
    git.git_log(repo_path=watch.changes(), max_count=watching.param("n", 3))
build_dags(own)
"""
MISTAKES = """\
git.git_lgo(repo_path=".")
git.git_log(repo_path=".", max_count="ten")
git.git_log(repo_path=".", max_count="{{ params.n }}")
git.git_log(repo_path=".", max_cuont=1)
git.git_log(max_count=1)
git.git_log(".")
git.git_log(repo_path=None)
git.git_log(repo_path=".", files="a.txt")
git.git_log(repo_path=".", files=[1.5])
git.git_log(repo_path=".", authors=["Ada"])
git.git_log(repo_path=".", max_count=Path("."))
git.git_log.override(selct="a")
git.git_log.override(retries="two")
git.git_log.override(select="a")(max_count=1)
git.git_log.partial(max_count="ten")
git.git_log.partial(repo_path=".")(max_count="ten")
git.git_log.expand(max_count=1)
git.git_log.expand(max_count=["ten"])
git.git_log.expand_kwargs([1])
git.git_log.extract(max_cuont=1)
git.git_log.watch(name="a", kye="hash")
git["git-diff"](depth="ten")
git.git_diff(dpeth=1)
git["import"](n=1)
git.open(n="ten")
git.closed(n=1)
git.a_b()
own.session(call_timeout=1)
weather.get_weather(citty="Oslo")
s.git_lgo(repo_path=".")
s.git_log(max_count=1)
s.git_log(repo_path=".", max_count="ten")
s.git_log(repo_path=".", max_count=jinja("{{ params.n }}"))
s.git_log(repo_path=count([]))
s.git_log.override(retries=2)
s["git-diff"](depth="ten")
"""


def write_usage(folder):
    write_stubs(folder, "git", GIT)
    write_stubs(folder, "own", OWN_SESSION)
    write_stubs(folder, "empty", [])
    shutil.copytree(RELEASED, folder, dirs_exist_ok=True)
    (folder / "right.py").write_text(START + RIGHT, "utf-8")
    (folder / "wrong.py").write_text(f"{START}s = git.session().__enter__()\n{MISTAKES}", "utf-8")
