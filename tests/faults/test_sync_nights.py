"""
Nights of a sync under seeded faults, judged by the server's own records.

``FAULT_NIGHTS`` is their number. ``FAULT_SEED`` fixes the faults, but not the order of threads.
The clock skips each deferral, so a search is too early however slow the machine is.
"""

import contextlib
import logging
import os
import random
import select
import time
from collections import Counter

import pytest

from airflow_provider_mcp.compat.version import AirflowTaskTimeout
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.state.folder import Folder
from tests.servers.scripted import text
from tests.sync.contacts import BAD_NAME, BULK, SINGLE, Contacts, Nights, lookup

NIGHTS = int(os.environ.get("FAULT_NIGHTS") or 15)
SEED = os.environ.get("FAULT_SEED") or "1"
LAG, DAY = 120, 86_400
EMAILS = [f"{number:02}@example.com" for number in range(16)]
OF_THE_SERVER = (*["lost before", "lost after"] * 2, "http 429", "rate limit")
OF_THE_STORE = ("read", "listed", "written", "changed", "written, and lands")
OF_AIRFLOW = ("get", "set", "set that lands", "xcom")


class Campaign:
    def __init__(self, server, conn, folder):
        self.server, self.contacts, self.nights = server, Contacts(server, LAG), Nights(conn, folder)
        self.source, self.seen, self.findings = {}, Counter(), []
        self.chance, self.plot = random.Random(SEED), random.Random(f"plot {SEED}")
        self.attempt, self.steps_left, self.rates = None, None, (0, 0)
        self._skipped, self._real_time = 0, time.time
        server.gate = self._take

    def now(self):
        return self._real_time() + self._skipped

    def skip(self, seconds):
        self._skipped += seconds

    def night(self, night):
        plot = self.plot
        for email in plot.sample(EMAILS, 9):
            if email in self.source and len(self.source) > 1 and plot.random() < 0.35:
                del self.source[email]
            else:
                other = "b" if self.source.get(email) == "a" else "a"  # So rows change back.
                self.source[email] = BAD_NAME if plot.random() < 0.05 else other
        self.contacts.fails_whole = plot.random() < 0.3
        calls, clears = plot.choice([SINGLE, BULK]), 0
        # Past the last try of a red night, the next night's run goes on.
        tries = 4 if night == NIGHTS else plot.choice([1, 2, 4, 4])
        for number in range(1, tries + 1):
            clears += number > 1 and plot.random() < 0.3
            if self._is_green(night, number, clears, calls, is_calm=number == 4):
                self.seen["green nights"] += 1
                self._compare(f"night {night}")
                break
        self.skip(DAY)

    def _is_green(self, night, number, clears, calls, is_calm):
        chance = self.chance
        rows = [{"email": email, "name": name} for email, name in self.source.items()]
        chance.shuffle(rows)
        trouble = (chance.choice(OF_AIRFLOW), chance.randrange(3)) * (not is_calm and chance.random() < 0.15)
        options = calls | {"lookup": lookup(LAG), "max_deletes": 1.0, "on_error": "collect", "concurrency": 3}
        attempt = self.nights.new_try(rows, night, number, clears, trouble, **options)
        self.rates = (0, 0) if is_calm else (chance.choice([0, 0.15, 0.3]), chance.choice([0, 0, 0.04]))
        self.steps_left = None if is_calm or chance.random() < 0.5 else chance.randrange(1, 70)
        self.attempt, attempt.sleep = attempt, self.skip
        attempt.run()
        self.seen.update(["tries", *attempt.struck], clears=clears > 0, deferrals=attempt.pauses)
        if attempt.state != "success" and is_calm:
            self.findings.append(f"night {night}: a try with no fault failed: {attempt.error!r}")
        if not isinstance(attempt.error, MCPError | AirflowTaskTimeout | None) and not attempt.struck:
            self.findings.append(f"night {night}: a raw error: {attempt.error!r}")
        return attempt.state == "success"

    def _compare(self, when):
        """A rejected row stays as it was."""
        held = {row["email"]: row["name"] for row in self.contacts.rows}
        for email in EMAILS:
            if (wanted := self.source.get(email)) not in (held.get(email), BAD_NAME):
                self.findings.append(f"{when}: {email} is {held.get(email)!r}, and not {wanted!r}")

    def _is_dead(self):
        """Each request and each use of the folder has a moment before it, and one after."""
        with self.contacts.lock:
            if self.steps_left is not None:
                self.steps_left -= 1
                if self.steps_left <= 0:
                    self.attempt.struck.add("kill")
            return "kill" in self.attempt.struck

    def _fault(self, rate, faults):
        with self.contacts.lock:
            return self.chance.choice(faults) if self.chance.random() < rate else None

    def _take(self, request):
        with self.contacts.lock:
            now = time.time()
            # The lag counts from before the client gave up, however slow this thread is.
            self.contacts.clock = lambda: now
            if select.select([request.connection], [], [], 0)[0] or self._is_dead():
                request.reply(400, "Gone", connection="close")
                return True
            if request.method != "tools/call":
                return False
            fault = self._fault(self.rates[0], OF_THE_SERVER)
            self.seen.update([fault] if fault else [])
            result = request.execute() if fault in (None, "lost after") else None
            is_dead = self._is_dead()
        if fault == "http 429":
            request.reply(429, retry_after=0)
        elif fault == "rate limit":
            request.answer(text("Rate limit exceeded") | {"isError": True})
        elif fault or is_dead:
            request.drop()
        else:
            request.answer(result)
        return True

    def failing(self, using):
        @contextlib.contextmanager
        def use(folder, verb, name=""):
            with using(folder, verb, name):
                fault = self._fault(self.rates[1] * 3, OF_THE_STORE)
                if self._is_dead():
                    raise OSError("killed")
                self._strike(fault, verb)
                yield
                self._is_dead()
                self._strike(fault, f"{verb}, and lands")

        return use

    def _strike(self, fault, step):
        if fault == step:
            self.seen[f"store not {fault}"] += 1
            raise OSError("the store is down")


@pytest.fixture
def campaign(server, conn, tmp_path, monkeypatch):
    for name, value in {
        "client.retry.FIRST_DELAY": 0.0005,
        "batches.lanes.FLUSH_SECONDS": 0.01,
        "sync.claim.BEAT_SECONDS": 0.03,
        "sync.claim.WAIT_IN_WORKER": 0,
        "sync.state._MIN_PAGES": 6,
    }.items():
        monkeypatch.setattr(f"airflow_provider_mcp.{name}", value)
    campaign = Campaign(server, conn, tmp_path / "state")
    monkeypatch.setattr(time, "time", campaign.now)
    monkeypatch.setattr(Folder, "_using", campaign.failing(Folder._using))
    logging.disable()
    yield campaign
    logging.disable(logging.NOTSET)


@pytest.mark.timeout(300 + NIGHTS)
def test_server_equals_the_source_after_each_green_night_and_has_no_double(campaign, capsys):
    started, seen = time.monotonic(), campaign.seen
    for night in range(1, NIGHTS + 1):
        campaign.night(night)
    with capsys.disabled():
        print(
            f"\nSeed {SEED}: {NIGHTS} nights, {campaign.server.executions.total()} calls; "
            + ", ".join(f"{count} {name}" for name, count in sorted(seen.items()))
            + f"; {len(campaign.contacts.doubled)} doubled, {len(campaign.findings)} findings; "
            f"{time.monotonic() - started:.0f} s."
        )
    assert (campaign.contacts.doubled, campaign.findings) == ([], [])
    # The faults did strike, and there were nights to judge.
    assert min(seen["kill"], seen["lost after"], seen["green nights"]) >= NIGHTS / 10
