"""Every cell of the ledger's table, against the manual's and against what the promises need."""

import itertools

import pytest

from airflow_provider_mcp.client.call import CallSpec, CallState, Outcome, Stage
from airflow_provider_mcp.writes.rules import Noted, Rerun, Verdict, decide
from demo.processes import ROOT

CELLS = list(itertools.product(Noted, Rerun, (False, True)))
HAS_FINISHED = {Noted.FINISHED, Noted.MENDED, Noted.BESIDE_FAILURES, Noted.UNKEPT}


@pytest.mark.parametrize(("noted", "rerun", "once"), CELLS)
def test_cell_keeps_the_promises(noted, rerun, once):
    verdict = decide(noted, rerun, once=once)
    if noted is Noted.NOT_RUN:
        assert verdict is Verdict.SEND
    elif rerun is Rerun.RETRY or (noted in HAS_FINISHED and (once or rerun is Rerun.CLEAR)):
        assert verdict is not Verdict.SEND
    elif noted is not Noted.BESIDE_FAILURES:  # A person can always get past a write that has not finished.
        assert verdict is (
            Verdict.ATTACH if noted is Noted.JOB_LEFT and (once or rerun is Rerun.CLEAR) else Verdict.SEND
        )
    assert (verdict is Verdict.REPLAY) <= (noted in HAS_FINISHED - {Noted.UNKEPT})
    assert (verdict is Verdict.ATTACH) <= (noted in (Noted.JOB, Noted.JOB_LEFT))
    of_read = decide(noted, rerun, once=once, is_write=False)
    assert of_read is (verdict if rerun is Rerun.RETRY and verdict is not Verdict.REFUSE else Verdict.SEND)


def test_manual_has_the_same_table():
    words = {
        "Its kept result": Verdict.REPLAY,
        "Not sent": Verdict.REFUSE,
        "Sent": Verdict.SEND,
        "": Verdict.SEND,
    }
    lines = (
        (ROOT / "docs/writes.md")
        .read_text()
        .partition("| Next comes | Finished | Unknown | Failed | Not run |\n")[2]
    )
    for rerun, line in zip(Rerun, lines.splitlines()[1:4], strict=True):
        said = [
            next(words[key] for key in words if cell.strip().startswith(key)) for cell in line.split("|")[2:6]
        ]
        assert said == [
            decide(noted, rerun) for noted in (Noted.FINISHED, Noted.UNKNOWN, Noted.FAILED, Noted.NOT_RUN)
        ]


@pytest.mark.parametrize("stage", [Stage.DESCRIBED, Stage.PREPARED])
@pytest.mark.parametrize("outcome", [Outcome.UNKNOWN, Outcome.FINISHED, Outcome.FAILED])
def test_call_that_may_have_run_never_goes_back(outcome, stage):
    (call := CallState(CallSpec(tool="write"))).recall(outcome, 1)
    with pytest.raises(AssertionError, match="cannot go from"):
        call.advance(stage)
    assert call.outcome is outcome
