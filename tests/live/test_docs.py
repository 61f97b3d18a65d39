"""The DAGs of the README and the docs, saved into the folder of a running Airflow."""

from demo.processes import wait_for
from tests.live.airflow_api import LiveRun
from tests.recipes import recipe, steps_in
from tests.samples import samples

NAMES = ["Fine", "Lost reply", "Lost request"]


def test_each_sample_dag_succeeds(live):
    files = {f"sample_{number}_{sample.page}.py": sample for number, sample in enumerate(samples("dag"))}
    for name, sample in files.items():
        (live.airflow.home / "dags" / name).write_text(sample.code)

    def parsed():
        assert live.api.get("/importErrors").json()["import_errors"] == []
        dags = live.api.get("/dags", params={"limit": 100}).json()["dags"]
        ours = {dag["dag_id"]: dag["relative_fileloc"] for dag in dags if dag["relative_fileloc"] in files}
        return set(ours.values()) == set(files) and ours

    conf, dag_ids = {"greet": {"name": "Ada"}}, wait_for(parsed, "the samples to be parsed")
    conf["one_day_of_readings"] = {"logical_date": "2026-01-02T00:00:00Z"}
    runs = {dag_id: live.trigger(dag_id, **conf.get(dag_id, {})) for dag_id in dag_ids}
    assert {dag_id: run.wait() for dag_id, run in runs.items()} == dict.fromkeys(runs, "success")
    tour = runs["tour"]
    assert (tour.value("place"), len(tour.value("readings"))) == ([59.91, 10.75], 230)
    assert tour.value("stations")["created"] == 1
    assert runs["greet"].value("greeting") == "Hello, Ada!"
    assert runs["conditions"].value("oslo") == "Light rain"


def test_recipe_settles_two_unknown_writes(live):
    start, look, settle = steps_in(recipe("Recover from an unknown write"))
    saving, end, trigger = start.rpartition("END\n")
    live.shell(saving + end)
    live.wait_for_dag("open_stations")
    live.shell(trigger)
    assert (run := LiveRun(live.api, "open_stations", "first")).wait() == "failed"
    listing, _, names = live.shell(look).rpartition("[")
    assert [name in names for name in NAMES] == [True, True, False]
    assert [name in listing for name in NAMES] == [False, True, True]
    live.shell(settle)
    assert (run.wait(), run.value("create")) == ("success", NAMES)
    stations = live.shell(look.splitlines()[-1])
    assert [stations.count(name) for name in NAMES] == [1, 1, 1]
