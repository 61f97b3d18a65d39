"""The DAGs of the README and the docs, saved into the folder of a running Airflow."""

from demo.processes import wait_for
from tests.samples import samples


def test_each_sample_dag_succeeds(live):
    files = {f"sample_{number}_{sample.page}.py": sample for number, sample in enumerate(samples("dag"))}
    for name, sample in files.items():
        (live.airflow.home / "dags" / name).write_text(sample.code)

    def parsed():
        assert live.api.get("/importErrors").json()["import_errors"] == []
        dags = live.api.get("/dags", params={"limit": 100}).json()["dags"]
        ours = {dag["dag_id"]: dag["relative_fileloc"] for dag in dags if dag["relative_fileloc"] in files}
        return set(ours.values()) == set(files) and ours

    conf, dag_ids = {"greet_by_name": {"name": "Ada"}}, wait_for(parsed, "the samples to be parsed")
    conf["one_day_of_readings"] = {"logical_date": "2026-01-02T00:00:00Z"}
    runs = {dag_id: live.trigger(dag_id, **conf.get(dag_id, {})) for dag_id in dag_ids}
    assert {dag_id: run.wait() for dag_id, run in runs.items()} == dict.fromkeys(runs, "success")
    assert (runs["nearby"].value("cities"), len(runs["every_reading"].value("rows"))) == (
        ["Madrid", "Toledo"],
        230,
    )
    assert runs["greet_by_name"].value("greeting") == "Hello, Ada!"
    assert runs["conditions"].value("oslo") == "Light rain"
