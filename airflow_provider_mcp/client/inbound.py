"""What a server sends of its own accord: progress, log lines and requests."""

from __future__ import annotations

import json
import logging
import time

from airflow_provider_mcp.client.faults import INTERNAL_ERROR, METHOD_NOT_FOUND
from airflow_provider_mcp.client.questions import ELICIT, NeedsPerson, Questions, Unanswered
from airflow_provider_mcp.client.secrets import Secrets
from airflow_provider_mcp.client.wire import RELATED_TASK, Message, as_object

log = logging.getLogger(__name__)

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "notice": logging.INFO, "warning": logging.WARNING}
_UNTHROTTLED_PROGRESS_LINES = 20
_MAX_LINE = 2000


class Notifications:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._progress_lines = 0
        self._last_progress = 0.0

    def log(self, message: Message) -> None:
        params = as_object(message.get("params"))
        if message["method"] == "notifications/progress" and self._is_progress_due(params):
            total = f"/{params['total']}" if params.get("total") else ""
            note = f" {params['message']}" if params.get("message") else ""
            self._write(logging.INFO, f"Progress: {params.get('progress')}{total}{note}")
        elif message["method"] == "notifications/message":
            level = _LEVELS.get(str(params.get("level", "info")), logging.ERROR)
            self._write(level, f"Server log: {params.get('data')}")

    def _is_progress_due(self, params: Message) -> bool:
        now = time.monotonic()
        is_last = params.get("progress") == params.get("total")
        if (
            self._progress_lines >= _UNTHROTTLED_PROGRESS_LINES
            and now - self._last_progress < 1
            and not is_last
        ):
            return False
        self._progress_lines += 1
        self._last_progress = now
        return True

    def _write(self, level: int, line: str) -> None:
        log.log(level, "%s", self._secrets.scrub(line)[:_MAX_LINE])


def respond_to(request: Message, candidates: list[Questions]) -> Message | None:
    """
    Return the response to a server's request, or None if a person will give it later.

    ``candidates`` are the calls that it may belong to.
    """
    if request["method"] == "ping":
        return {"result": {}}
    if request["method"] != ELICIT:
        return {"error": {"code": METHOD_NOT_FOUND, "message": "This client does not offer that method."}}
    if not candidates or any(other.answers != candidates[0].answers for other in candidates):
        log.warning("The server asked a question, and it is not clear for which call. It gets no answer.")
        return {"error": {"code": INTERNAL_ERROR, "message": "The question belongs to no single call."}}
    question = as_object(request.get("params"))
    task = as_object(question.get("_meta")).get(RELATED_TASK)
    # A task lives on without this process, and so does its question.
    if candidates[0].asks_person and task:
        candidates[0].unanswered = NeedsPerson({json.dumps(request["id"]): question})
        return None
    try:
        result = candidates[0].reply(question)
    except Unanswered as error:
        for questions in candidates:
            questions.unanswered = error
        result = {"action": "cancel"}
    return {"result": result | ({"_meta": {RELATED_TASK: task}} if task else {})}
