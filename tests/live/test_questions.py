"""A person's answer on its way through Airflow's API, whose stored form of a wait differs by version."""

from demo.processes import wait_for
from tests.servers.jobs import QUESTION
from tests.servers.scripted import ScriptedServer


def test_answer_that_does_not_fit_is_refused_before_airflow_takes_it(live):
    with ScriptedServer() as server:
        asking = {"resultType": "input_required", "inputRequests": {"q": QUESTION}}
        server.stateless, server.methods = True, {"tools/call": lambda _: asking}
        run = live.trigger(
            "asking", conn=live.add_connection("unfit", server.url), tool="write", arguments={}
        )
        run.wait_for_task("call", "awaiting_input", "deferred")
    path = f"{run.path}/taskInstances/call/-1/hitlDetails"
    wait_for(lambda: live.api.get(path).is_success, "the form")
    answer = {"chosen_options": ["Accept"], "params_input": {"n": "1.5"}}
    refusal = live.api.patch(path, json=answer)
    assert (refusal.status_code, "'n' must be an integer" in refusal.text) == (400, True)
    viewer = {"authorization": f"Bearer {live.airflow.token('viewer')}"}
    assert live.api.patch(path, json=answer, headers=viewer).status_code == 403
    assert not live.api.get(path).json()["response_received"]
    run.set_state("call", "failed")
