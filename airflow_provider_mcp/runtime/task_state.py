"""Where a try leaves values for the next. A store raises when it fails: None always means "nothing there"."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from airflow.sdk.exceptions import AirflowRuntimeError

from airflow_provider_mcp.airflow_private import delete_variable, get_variable, put_variable
from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS, NEVER_EXPIRE, conf

# Even if every character is escaped, a page fits the state store's 64 KB.
PAGE_CHARACTERS = 30_000
_CLAIM_KEY = "mcp_ledger_claim"


class TaskState:
    """The task state store of Airflow 3.3."""

    outlives_its_run = False
    # Airflow has given the task to a later try, and this one lives on beside it.
    is_replaced = False
    where = "the task's state store"

    def __init__(self, context: Any) -> None:
        self._ti, self._store = context["ti"], context["task_state_store"]

    def get(self, key: str) -> Any:
        return self._store.get(key)

    def set(self, key: str, value: Any) -> None:
        with self._noticing_replacement():
            # An entry that expired would let its write be sent again.
            self._store.set(key, value, retention=NEVER_EXPIRE)

    def delete(self, key: str) -> None:
        self._store.delete(key)

    def set_large(self, key: str, value: Any) -> None:
        """Store JSON of any size. The first page goes last, so that a reader finds all or nothing."""
        text = json.dumps(value)
        pages = [text[start : start + PAGE_CHARACTERS] for start in range(0, len(text), PAGE_CHARACTERS)]
        digest = hashlib.sha256(text.encode()).hexdigest()[:8]
        for number, page in enumerate(pages[1:], 1):
            self.set(f"{key}_{digest}_{number}", page)
        self.set(key, {"digest": digest, "pages": len(pages), "first": pages[0]})

    def get_large(self, key: str) -> Any:
        if (head := self.get(key)) is None:
            return None
        rest = [self.get(f"{key}_{head['digest']}_{number}") for number in range(1, head["pages"])]
        return json.loads("".join([head["first"], *rest]))

    def delete_large(self, key: str) -> None:
        if head := self.get(key):
            for name in (key, *(f"{key}_{head['digest']}_{number}" for number in range(1, head["pages"]))):
                self.delete(name)

    def claim(self) -> list[str]:
        """Make ``set`` fail for an earlier try that is still alive, as Airflow does. Return the keys used."""
        return []

    def is_task_in(self, *states: str) -> bool:
        ti = self._ti
        own = {"task_ids": [ti.task_id], "run_ids": [ti.run_id], "map_index": ti.map_index}
        return bool(ti.get_ti_count(dag_id=ti.dag_id, states=list(states), **own))

    def was_reset(self) -> bool:
        """For a try that is being stopped: whether Airflow has reset it, and no person has stopped it."""
        if self.is_task_in("restarting", "failed", "success", "skipped"):
            return False
        with suppress(Exception):
            self._check_ownership()
        return self.is_replaced or not self.is_task_in("running")

    def _check_ownership(self) -> Any:
        with self._noticing_replacement():
            self._store.delete(_CLAIM_KEY)

    @contextmanager
    def _noticing_replacement(self) -> Iterator[None]:
        try:
            yield
        except AirflowRuntimeError as error:
            # The store is reached by the try's id, which Airflow has replaced.
            self.is_replaced |= (error.error.detail or {}).get("status_code") == 404
            raise


class VariableState(TaskState):
    """Stands in for it on earlier versions."""

    outlives_its_run = True

    def __init__(self, context: Any, run_id: str | None = None) -> None:
        self._ti = ti = context["ti"]
        self._owner = f"{ti.dag_id} {ti.task_id} {run_id or ti.run_id} {ti.map_index}"
        self._suffix = hashlib.sha256(self._owner.encode()).hexdigest()[:32]
        self._claim: list[Any] = [ti.try_number, str(ti.id)]
        self.where = f"the Variables whose names end in {self._suffix}"

    def get(self, key: str) -> Any:
        text = get_variable(f"{key}_{self._suffix}")
        if text is None and self._claim[0] > 1:
            # The API server reports a passing fault of its database as "not found".
            text = get_variable(f"{key}_{self._suffix}")
        return json.loads(text or "null")

    def set(self, key: str, value: Any) -> None:
        put_variable(f"{key}_{self._suffix}", json.dumps(value), f"The MCP state of {self._owner}")
        # A later try claims and then reads; this one writes and then looks. One of them sees the other.
        if self._check_ownership() != self._claim and key == _CLAIM_KEY:
            raise RuntimeError("a Variable that was just written cannot be read")

    def delete(self, key: str) -> None:
        delete_variable(f"{key}_{self._suffix}")

    def claim(self) -> list[str]:
        self.set(_CLAIM_KEY, self._claim)
        return [_CLAIM_KEY]

    def _check_ownership(self) -> Any:
        claim = json.loads(get_variable(f"{_CLAIM_KEY}_{self._suffix}") or "null")
        # Ids grow with time, which tells a later try from one of a deleted run.
        if claim and claim[0] > self._claim[0] and claim[1] >= self._claim[1]:
            self.is_replaced = True
            raise RuntimeError(f"try {claim[0]} has taken the task over")
        return claim


def task_state(context: Any) -> TaskState:
    return (TaskState if AIRFLOW_V_3_3_PLUS else VariableState)(context)


def lasting_task_state(context: Any) -> TaskState:
    """For what must outlast the task's success."""
    is_emptied = AIRFLOW_V_3_3_PLUS and conf.getboolean("state_store", "clear_on_success")
    return VariableState(context) if is_emptied else task_state(context)
