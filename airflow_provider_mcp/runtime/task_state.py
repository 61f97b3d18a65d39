"""Where a try leaves values for the next. A store raises when it fails: None always means "nothing there"."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from airflow.sdk.exceptions import AirflowRuntimeError

from airflow_provider_mcp.compat.private import check_try_exists, delete_variable, get_variable, put_variable
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS, NEVER_EXPIRE, conf

# Even if every character is escaped, a page fits the state store's 64 KB.
PAGE_CHARACTERS = 30_000
_PROBE_KEY = "mcp_ledger_probe"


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
        self.confirm()  # The key is shared with later tries.
        for number, page in enumerate(pages[1:], 1):
            self.set(f"{key}_{digest}_{number}", page)
        self.set(key, {"digest": digest, "pages": len(pages), "first": pages[0]})
        self.confirm()

    def get_large(self, key: str) -> Any:
        if (head := self.get(key)) is None:
            return None
        rest = [self.get(f"{key}_{head['digest']}_{number}") for number in range(1, head["pages"])]
        return json.loads("".join([head["first"], *rest]))

    def delete_large(self, key: str) -> None:
        if head := self.get(key):
            for name in (key, *(f"{key}_{head['digest']}_{number}" for number in range(1, head["pages"]))):
                self.delete(name)

    def confirm(self) -> None:
        """Raise unless every later try will read what was set so far. Here ``set`` itself has seen to it."""

    def probe(self) -> list[str]:
        """Raise if values could be there that ``get`` does not find. Return the keys used."""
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
            self.check_ownership()
        return self.is_replaced or not self.is_task_in("running")

    def check_ownership(self) -> None:
        """Raise if Airflow has given the task to a later try."""
        with self._noticing_replacement():
            check_try_exists(self._ti)

    @contextmanager
    def _noticing_replacement(self) -> Iterator[None]:
        try:
            yield
        except AirflowRuntimeError as error:
            # The request names the try's id, which Airflow replaces before it starts the next try.
            self.is_replaced |= (error.error.detail or {}).get("status_code") == 404
            raise


class VariableState(TaskState):
    """Stands in for it on earlier versions."""

    outlives_its_run = True

    def __init__(self, context: Any, run_id: str | None = None) -> None:
        self._ti = ti = context["ti"]
        self._owner = f"{ti.dag_id} {ti.task_id} {run_id or ti.run_id} {ti.map_index}"
        self._suffix = hashlib.sha256(self._owner.encode()).hexdigest()[:32]
        self.where = f"the Variables whose names end in {self._suffix}"

    def get(self, key: str) -> Any:
        text = get_variable(f"{key}_{self._suffix}")
        if text is None and self._ti.try_number > 1:
            # The API server reports a passing fault of its database as "not found".
            text = get_variable(f"{key}_{self._suffix}")
        return json.loads(text or "null")

    def set(self, key: str, value: Any) -> None:
        put_variable(f"{key}_{self._suffix}", json.dumps(value), f"The MCP state of {self._owner}")

    def confirm(self) -> None:
        self.check_ownership()

    def delete(self, key: str) -> None:
        delete_variable(f"{key}_{self._suffix}")

    def probe(self) -> list[str]:
        self.set(_PROBE_KEY, self._ti.try_number)
        if self.get(_PROBE_KEY) is None:
            raise RuntimeError("a Variable that was just written cannot be read")
        return [_PROBE_KEY]


def task_state(context: Any) -> TaskState:
    return (TaskState if AIRFLOW_V_3_3_PLUS else VariableState)(context)


def lasting_task_state(context: Any) -> TaskState:
    """For what must outlast the task's success."""
    is_emptied = AIRFLOW_V_3_3_PLUS and conf.getboolean("state_store", "clear_on_success")
    return VariableState(context) if is_emptied else task_state(context)
