"""The ordered trace of an agent's calls."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai.messages import ModelMessage, RetryPromptPart, ToolCallPart, ToolReturnPart, UserPromptPart

from airflow_provider_mcp.agent.menu import Choice
from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.hooks.running import current_sent, current_warnings
from airflow_provider_mcp.hooks.task_try import TaskTry
from airflow_provider_mcp.records.record import CallRecord, push_record, step_of
from airflow_provider_mcp.results.json_text import container_or_text

log = logging.getLogger(__name__)

_of_task: WeakKeyDictionary[TaskTry, Steps] = WeakKeyDictionary()


class Steps:
    """One for each try of a task, whatever the number of its toolsets."""

    def __init__(self, task: TaskTry | None) -> None:
        self.conn_ids: dict[str, None] = {}
        self._context = task and task.context
        self._record = CallRecord(
            "agent", "", CallState(CallSpec(tool="agent")), current_warnings(), current_sent()
        )
        self.secrets, self.masked = self._record.secrets, self._record.call.masked
        if task:
            self._record.ledger, task.has_own_record = task.ledger, True
        self._steps: dict[str, dict[str, Any]] = {}

    @classmethod
    def current(cls) -> Steps:
        task = TaskTry.current()
        return _of_task.setdefault(task, cls(task)) if task else cls(None)

    def begin(self, call_id: str, conn_id: str | None, tool: str) -> None:
        self._steps[call_id] = {"conn_id": conn_id, "tool": tool[:200], "started": time.monotonic()}

    def end(self, call_id: str, arguments: Any, *, result: Any = None, error: str | None = None) -> None:
        step = self._steps[call_id]
        started = step.pop("started", None)
        step["duration"] = started and round(time.monotonic() - started, 3)
        step |= step_of(arguments, self.secrets, result=result, error=error)
        given, gave = (
            json.dumps(step[name], ensure_ascii=False, default=str) for name in ("arguments", "result")
        )
        outcome = f"failed: {step['error']}" if error else f"gave {gave[:2000]}"
        number = list(self._steps).index(call_id) + 1
        log.info("Step %d: %s(%s) %s (%s s)", number, step["tool"], given, outcome, step["duration"])

    def catch_up(self, messages: Sequence[ModelMessage], menu: dict[str, Choice]) -> None:
        """Add the calls that never came here: refused, replayed, or made before a pause for approval."""
        parts = [part for message in messages for part in message.parts]
        prompts = [index for index, part in enumerate(parts) if isinstance(part, UserPromptPart)]
        if prompts and self._record.given_arguments is None:
            self._record.given_arguments = {"prompt": getattr(parts[prompts[-1]], "content", None)}
        asked: dict[str, ToolCallPart] = {}
        for part in parts[prompts[-1] if prompts else 0 :]:
            if isinstance(part, ToolCallPart):
                asked[part.tool_call_id] = part
            elif isinstance(part, (ToolReturnPart, RetryPromptPart)) and part.tool_call_id in asked:
                self._add_missed(asked[part.tool_call_id], part, menu.get(part.tool_name or ""))

    def _add_missed(
        self, call: ToolCallPart, reply: ToolReturnPart | RetryPromptPart, choice: Choice | None
    ) -> None:
        has_failed = isinstance(reply, RetryPromptPart) or reply.outcome != "success"
        if call.tool_call_id in self._steps or not (choice or has_failed):
            return
        self._steps[call.tool_call_id] = {
            "conn_id": choice and choice.conn_id,
            "tool": choice.tool.name if choice else call.tool_name[:200],
        }
        arguments = container_or_text(call.args) if isinstance(call.args, str) else call.args
        if has_failed:
            self.end(call.tool_call_id, arguments, error=str(reply.content))
        else:
            self.end(call.tool_call_id, arguments, result=reply.content)

    def push(self, **ending: Any) -> None:
        if self._context:
            self._record.conn_id = ", ".join(self.conn_ids)
            self._record.details["steps"] = [step for step in self._steps.values() if "status" in step]
            push_record(self._context, self._record, **ending)
