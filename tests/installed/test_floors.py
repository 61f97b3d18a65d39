from demo.processes import ROOT
from tests.installed.environments import UV, run


def test_oldest_environment_has_the_lowest_versions_that_we_allow():
    floors = run(ROOT / "constraints/floors", UV, cwd=ROOT).split()
    assert "apache-airflow==3.1.6" in floors
    assert set(floors) <= set((ROOT / "constraints/oldest.txt").read_text().split())
