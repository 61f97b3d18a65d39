"""A sync as a task."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from airflow_provider_mcp.client.call import CallSpec
from airflow_provider_mcp.compat.private import is_cleared
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError
from airflow_provider_mcp.files.finish import Finished
from airflow_provider_mcp.files.sources import rows_from, with_columns_checked
from airflow_provider_mcp.hooks.caller import BlockingCaller, Caller
from airflow_provider_mcp.hooks.failures import reworded
from airflow_provider_mcp.hooks.lookup import Lookup
from airflow_provider_mcp.hooks.running import is_replaced
from airflow_provider_mcp.operators.many import (
    ALL_FAILED,
    MAX_LISTED_FAILURES,
    RECORDED_FAILURES,
    MCPManyCallsOperator,
    check_count_or_share,
    listed,
)
from airflow_provider_mcp.operators.output import FAILURES_KEY
from airflow_provider_mcp.operators.rendering import OF_THE_RUN
from airflow_provider_mcp.operators.review import SAMPLE_CALLS, Plan
from airflow_provider_mcp.operators.writing import Resumption
from airflow_provider_mcp.records.record import CallRecord
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.schema.drift import Expectation
from airflow_provider_mcp.state.folder import Folder
from airflow_provider_mcp.state.task import Place
from airflow_provider_mcp.sync import report, source
from airflow_provider_mcp.sync.call import Call
from airflow_provider_mcp.sync.changes import Change, Changes
from airflow_provider_mcp.sync.claim import Claim
from airflow_provider_mcp.sync.plan import SyncPlan, approved_rows
from airflow_provider_mcp.sync.run import SyncRun
from airflow_provider_mcp.sync.sending import SpecOf
from airflow_provider_mcp.sync.state import SyncState, mark_of, marked_turn
from airflow_provider_mcp.sync.table import Action
from airflow_provider_mcp.writes.advice import GOES_ON

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath


class MCPSyncOperator(MCPManyCallsOperator):
    """
    Makes the server match a source of rows, and sends only what has changed since the last run.

    It takes ``concurrency``, ``rate_limit``, ``max_failures``, ``rejects_path``, ``retry_if``,
    ``retry_after``, ``validate_output``, ``plan_only``, ``approve`` and ``plan_path`` as a batch does. Its
    value has the counts ``created``, ``updated``, ``deleted``, ``unchanged`` and ``rejected``.

    :param for_each: A list, a file of rows, or a task's value that names one. (templated)
    :param key: JMESPath that picks what tells a row from all others.
    :param create: The call for a new key.
    :param update: The call for a key whose arguments for it have changed.
    :param delete: The call for a key that has left the source.
    :param lookup: How to search for a row's record, before it is created and after a lost reply.
    :param state_path: The folder in which the sync remembers each key. (templated)
    :param max_deletes: A share of the known keys, or a whole number of them. Past it nothing is sent.
    :param on_error: A rejected row never blocks the others. With ``fail`` the task then fails, which is the
        default unless ``rejects_path`` or ``max_failures`` is set.
    :param concurrency: How many calls are in flight at once. The default is 8, and 1 for a stdio server.
    :param idempotent: Whether ``create`` is safe to repeat, as an upsert is. None follows the tool's hints.
    """

    template_fields: Sequence[str] = (
        "mcp_conn_id",
        "for_each",
        "state_path",
        "rejects_path",
        "plan_only",
        "plan_path",
    )
    arguments = None
    fail_if = None
    # By tool, what a catalog has said of it.
    expectations: dict[str, Expectation] | None = None

    def __init__(
        self,
        *,
        for_each: Any,
        key: str,
        create: Call,
        state_path: str | ObjectStoragePath,
        update: Call | None = None,
        delete: Call | None = None,
        lookup: Lookup | None = None,
        max_deletes: float = 0.05,
        concurrency: int | None = None,
        rate_limit: float | None = None,
        on_error: Literal["fail", "collect"] | None = None,
        max_failures: float | None = None,
        rejects_path: str | ObjectStoragePath | None = None,
        retry_if: str | None = None,
        retry_after: str | None = None,
        validate_output: bool = True,
        idempotent: bool | None = None,
        plan_only: bool | str = False,
        approve: bool = False,
        plan_path: str | ObjectStoragePath | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.for_each = for_each
        self.key = key
        self.create = create
        self.update = update
        self.delete = delete
        self.state_path = state_path
        self.max_deletes = max_deletes
        self.concurrency, self._has_concurrency = (
            8 if concurrency is None else concurrency,
            concurrency is not None,
        )
        self.rate_limit = rate_limit
        self.on_error = on_error
        self.max_failures = max_failures
        self.rejects_path = rejects_path
        self.retry_if = retry_if
        self.retry_after = retry_after
        self.validate_output = validate_output
        self.idempotent = idempotent
        self.lookup = lookup
        self.plan_only = plan_only
        self.approve = approve
        self.plan_path = plan_path
        self._check_options(vars(self))
        self.tool = create.tool

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        super().check_options(options)
        check_count_or_share("max_deletes", options.get("max_deletes"))
        Expression(options.get("key", "@"), option="key")
        calls = {name: options[name] for name in Action if name in options}
        for name, call in calls.items():
            if not isinstance(call, Call) and (call is not None or name is Action.CREATE):
                raise MCPConfigError(f"{name} must be a sync.Call, got a {type(call).__name__}.")
        needs_id = [
            name for name, call in calls.items() if name is not Action.CREATE and call and call.needs_id
        ]
        if needs_id and (create := calls.get(Action.CREATE)) and not (create.id or options.get("lookup")):
            raise MCPConfigError(f"{needs_id[0]} uses _id, so create needs the option id, which picks it.")
        if options.get("max_deletes", 0) is None or options.get("state_path", "") is None:
            raise MCPConfigError(
                "state_path and max_deletes cannot be None. max_deletes=1.0 allows any number."
            )
        if found := re.search(OF_THE_RUN, str(options.get("state_path"))):
            raise MCPConfigError(
                f"state_path has {found[1]}, so each run would find no state, and create every record again."
            )

    @classmethod
    def _tools_that_write(cls, options: dict[str, Any]) -> list[Any]:
        return [getattr(options.get(action), "tool", None) for action in Action]

    @property
    def _calls(self) -> dict[Action, Call]:
        return {action: call for action in Action if (call := getattr(self, action))}

    def _run(self, context: Context, resumption: Resumption) -> Any:
        record = self._new_record("sync", CallSpec(tool=self.tool))
        record.details["on_clear"], record.durations, record.tally = GOES_ON, [], Counter

        def work() -> Finished:
            self._refuse_shared_files()
            with ExitStack() as stack:
                blocking = stack.enter_context(self._connector.blocking())
                return self._sync(context, record, resumption, blocking, stack)

        return self._carried_out(context, record, resumption, work)

    def _sync(
        self,
        context: Context,
        record: CallRecord,
        resumption: Resumption,
        blocking: BlockingCaller,
        stack: ExitStack,
    ) -> Finished:
        folder = Folder(self.state_path)
        subject = [self.key, repr(self._calls), folder.uri]
        approval, granted = self._approval(context, record, resumption, subject, folder)
        rejects = None if self._only_plans else stack.enter_context(self._rejects_file(context))
        run = self._open(context, folder, resumption, blocking, stack)
        changes, before = run.changes, run.changes.state.table.last_run
        record.tally, record.durations = lambda: run.writes, changes.lanes.durations
        if approval and granted and before.get("id") not in (approval.basis, changes.state.run["id"]):
            raise MCPConfigError(
                "another run has synced since the plan was made. Clear the task to plan anew."
            )
        other, own = before.get("id", ""), changes.state.run["id"]
        # A clear may move an item to another index.
        if other != own and _without_index(other) == _without_index(own) and not is_cleared(context["ti"]):
            raise MCPConfigError(
                f"nothing was sent, since {other} has the same state_path, and each would undo the "
                "other's work. Map over state_path too."
            )
        run.stamp_losses()
        self._fill(changes, granted)
        total = changes.state.table.source_size()
        changes.lanes.max_failures = math.inf if self.max_failures is None else self._failures_allowed(total)
        unchanged = record.details["plan"]["counts"]["unchanged"] if granted else 0
        too_many = None if granted else run.too_many_deletes(self.max_deletes)
        if too_many and not (self._only_plans or self.plan_path):
            raise MCPConfigError(f"nothing was sent, since {too_many}")
        try:
            found = blocking.run(partial(self._find, run, record))
            if self._wants_plan(granted):
                plan = self._plan(run, found, before.get("id"), blocking)
                asked = None if too_many else approval
                if planned := self._review(context, record, plan, asked, resumption.deadline):
                    record.warnings.add(
                        *[f"A real run would send nothing, since {too_many}"] * bool(too_many)
                    )
                    return Finished(planned.value | {"too_many_deletes": bool(too_many)})
                if too_many:
                    raise MCPConfigError(f"nothing was sent, since {too_many}")
            if found and (later := changes.state.later_run) and not (context and is_cleared(context["ti"])):
                raise MCPConfigError(
                    f"nothing was sent, since a later run has synced already ({later}), and this "
                    "one's rows could undo that. To send them all the same, clear the task."
                )
            blocking.run(lambda caller: run.send(caller, found))
        finally:
            if not self._only_plans:
                changes.lanes.log()
                counts = self._report(context, record, changes, unchanged)
        record.details["sync"]["rejects"] = self._write_rejects(rejects, report.rejects_of(changes))
        report.judge(
            changes, counts, max_failures=self.max_failures, collects=self._collects, all_failed=ALL_FAILED
        )
        changes.state.complete()
        return Finished(counts)

    def _open(
        self,
        context: Context,
        folder: Folder,
        resumption: Resumption,
        blocking: BlockingCaller,
        stack: ExitStack,
    ) -> SyncRun:
        ti = context.get("ti")
        place = Place.of(ti) if ti else Place("", str(time.time()), self.task_id)
        index = f"[{place.map_index}]" * (place.map_index >= 0)
        holder = f"task {place.task_id}{index} of DAG {place.dag_id} in run {place.run_id}"
        mark = mark_of(folder, place.dag_id, place.task_id) if self._task_try(context) else None
        claim = None if self._only_plans else Claim(folder, holder, marked_turn(mark))
        if claim:
            stack.callback(claim.release)
            blocking.run(lambda _: claim.take(**resumption.paused))
        state = SyncState(folder, claim, mark)
        stack.push(partial(self._close, state))
        whose = {"connection": self.mcp_conn_id, "server": blocking.caller.server_id, "key": self.key}
        state.open(whose, can_rebuild=self.lookup is not None)
        started = context["dag_run"].start_date if ti else None
        state.begin(holder, [place.dag_id, place.task_id], started.timestamp() if started else time.time())
        if not self._has_concurrency and self._connector.settings.transport == "stdio":
            self.concurrency = 1  # Many keep their records in a file with no lock.
        changes = Changes(state=state, calls=self._calls, lookup=self.lookup, lanes=self._lanes())
        return SyncRun(changes=changes, spec_of=self._spec_of_call(), **resumption.paused)

    def _close(self, state: SyncState, kind: type[BaseException] | None, *_: object) -> None:
        try:
            state.close()
        except MCPError as error:
            if kind is None:
                raise
            self.log.warning("The state was not stored to the end: %s", error)

    def _spec_of_call(self) -> SpecOf:
        options = vars(self)
        shapings = {id(call): call.shaping(options) for call in self._calls.values()}

        def spec_of(call: Call, arguments: Any) -> CallSpec:
            return CallSpec(
                tool=call.tool,
                arguments=arguments,
                idempotent=self.idempotent if call is self.create else None,
                validate_output=self.validate_output,
                expectation=(self.expectations or {}).get(call.tool),
                shaping=shapings[id(call)],
                has_lookup=self.lookup is not None,
            )

        return spec_of

    def _fill(self, changes: Changes, granted: Iterator[list[Any]] | None) -> None:
        key = Expression(self.key, option="key")
        rows: Iterable[tuple[int, Any]]
        if granted is None:
            given = self._rendered("for_each")
            read = [one.building for one in (*self._calls.values(), self.lookup) if one]
            rows = enumerate(with_columns_checked(rows_from(given), given, key, *read))
        else:
            rows = approved_rows(changes, granted)
        kept = source.kept_fields(key, self.delete, self.lookup)
        source.fill(changes.state.table, rows, key, self.update or self.create, kept)

    async def _find(self, run: SyncRun, record: CallRecord, caller: Caller) -> list[Change]:
        await run.check_tools(caller)
        peer = await caller.client.session.peer()
        record.call.server, record.call.protocol = peer.server, peer.protocol_version
        # A person is to approve all that will be sent.
        await (run.wait_and_settle if self.approve and not self._only_plans else run.changes.settle)(caller)
        return await run.changes.find(caller)

    def _plan(self, run: SyncRun, found: list[Change], basis: str | None, blocking: BlockingCaller) -> Plan:
        plan = SyncPlan(run, SAMPLE_CALLS // 2)
        blocking.run(partial(plan.make, found))
        if stopped_by := run.changes.lanes.stopped_by:
            raise reworded(stopped_by[1], "The sync was stopped. ")
        if self._only_plans or self.approve:
            run.reject_unknown()
        counts = report.counts_of(run.changes, plan.counts)
        return Plan(counts, plan.lines, plan.kept(), not len(plan.lines), plan.samples, basis)

    def _report(
        self, context: Context, record: CallRecord, changes: Changes, unchanged: int
    ) -> dict[str, int]:
        counts = report.counts_of(changes, changes.counts)
        counts["unchanged"] += unchanged
        failures = [
            listed(one["index"], one["type"], one["message"], one["row"], record.secrets)
            for one in islice(report.rejects_of(changes), MAX_LISTED_FAILURES)
        ]
        record.errors = failures[:1] * len(changes.rejected)
        record.details["sync"] = counts | {
            "state": str(self.state_path),
            "failures": failures[:RECORDED_FAILURES],
            "unknown": list(islice(report.unknown_in(changes, record.secrets), RECORDED_FAILURES)),
        }
        if len(failures) > RECORDED_FAILURES and context and not is_replaced():
            try:
                context["ti"].xcom_push(FAILURES_KEY, failures)
            except Exception as error:  # It must not take the place of the sync's own error.
                self.log.warning("The rejected rows cannot be stored for the task's tab: %s", error)
        return counts


def _without_index(holder: str) -> str:
    return re.sub(r"\[\d+\]", "", holder, count=1)
