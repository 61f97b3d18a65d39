// The task's tab.

import { airflowLink, badge, duration, failure, h, load, moment, notice, section, show, table } from "./dom.js";
import { brief, valueView } from "./value.js";

const WAYS_OUT = {
  MCPArgumentError: "Correct the arguments in the DAG or in the run's Params.",
  MCPAuthError: "Correct the connection's credentials.",
  MCPConfigError: "Correct the connection or the task.",
  MCPConnectionError: "Wait until the server is back.",
  MCPDriftError: "Adapt the DAG to the server's change.",
  MCPOutputError: "Mend what the error names.",
  MCPProtocolError: "Look at the server's own log.",
};

function wayOut({ type, message }) {
  const view = message.match(/\/plugin\/mcp#view=connections&\S+(?= or with: airflow-mcp login )/);
  return view ? [airflowLink(view[0], "Sign the connection in"), "."] : WAYS_OUT[type];
}

const ENDED = ["success", "failed", "skipped", "upstream_failed", "removed"];
const ACTIONS = { accept: "Accepted", decline: "Declined", cancel: "Cancelled", unfit: "The answer did not fit" };

/** What clearing the task will do. It is the ledger's word, and never follows the error's class. */
function clearing({ on_clear, may_have_run, idempotent, error }) {
  if (on_clear) return error?.message.includes(on_clear) ? null : on_clear;
  // A record from before the ledger lacks the field.
  if (on_clear === undefined && may_have_run && !idempotent) return "The tool may have run. Look at the server before you clear the task.";
  return "No write has run, so it is safe to clear the task.";
}

function failurePart(title, cause, ...advice) {
  const next = advice.filter(Boolean).flatMap((part, index) => (index ? [" ", part] : [part]));
  return failure(h("strong", {}, title), h("p", {}, cause), next.length > 0 && h("p", {}, h("strong", {}, "Next: "), next));
}

/** Why the task is not plainly green. The record may be older than the task's state. */
function endingPart({ record, status, state, page, try: number }) {
  const log = airflowLink(page, "The task's log");
  // Airflow 3.4 counts a try while it still waits for it.
  if (status === "cleared" || (number > record.try_number && state !== "up_for_retry")) return notice("The task runs again", "This is the record of its last try.");
  if (record.error) return failurePart(record.error.type, record.error.message, wayOut(record.error), clearing(record));
  if (status === "failed" && record.status === "waiting") {
    return failurePart("The task failed while it waited", ["It timed out, or was stopped. ", log, " says which."], clearing(record));
  }
  if (status === "failed") {
    // The record's own advice is for a task that succeeded.
    const advice = record.writes ? "Look at the writes below before you clear the task." : clearing(record);
    return failurePart("The task failed after its calls had ended", [log, " says why, unless a person marked it as failed."], advice);
  }
  return record.status === "success" && record.on_clear && h("p", { class: "muted" }, record.on_clear);
}

function withoutRecord({ state, is_ours, ledger, page, progress }) {
  const log = airflowLink(page, "Its log");
  const ended = (advice) => failurePart("The task ended without a record", ["It was killed or stopped, or it failed before its call. ", log, " says which."], advice);
  if (ledger) return [ended(ledger.on_clear), writesPart(ledger.writes)];
  if (state === "failed" && is_ours) return ended("Airflow's database has no note of a write by this task.");
  if (state === "running") return [notice("The task is running", ["Its MCP calls appear here when it ends or waits. ", log, " shows them as they go."]), progressPart(progress)];
  if (state !== "success" && state !== "failed") return notice(ENDED.includes(state) ? "The task did not run" : "The task has yet to run", "Its MCP calls will appear here.");
  return notice("No MCP call here", "A task has one if it is an MCP operator, or if it uses MCPHook.");
}

/** The record stays that of the wait until the task ends or waits again. */
const hasResumed = ({ status, state }) => status === "waiting" && state === "running";

function questionsPart(task) {
  const { record, status, questions_page } = task;
  const unanswered = status === "waiting" ? airflowLink(questions_page, "Answer it under Required Actions") : "Nobody answered";
  const open = hasResumed(task) ? "Shown when the task ends" : unanswered;
  const row = ({ message, action, answer, by, problem }) => [
    h("p", {}, message),
    action ? [ACTIONS[action], problem && h("small", { class: "bad" }, problem)] : open,
    brief(answer ?? ""),
    action ? (by ?? "the task's answers") : "",
  ];
  return section("Questions", table(["Question", "Reply", "Answer", "By"], record.questions.map(row)));
}

const writesPart = ({ finished, failed, unknown, not_run }) =>
  section("Writes", facts(Object.entries({ Finished: finished, Failed: failed, Unknown: unknown, "Not sent": not_run })));

function argumentsTitle({ kind, may_have_run, attempts }) {
  if (kind === "batch") return "Items as given";
  if (!["tool", "sensor", "resource"].includes(kind)) return "Arguments";
  return may_have_run && attempts.length ? "Arguments as sent" : may_have_run ? "Arguments" : "Arguments, not sent";
}

const facts = (entries) =>
  h("dl", {}, entries.filter(([, value]) => value != null).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, [value]))));

function part(record, name, title) {
  const note = record.truncated.includes(name) && h("p", { class: "muted" }, "Shortened here.", name === "result" && " The XCom return_value has all of it.");
  return record[name] != null && section(title, valueView(record[name], name), note);
}

const failuresPart = (failed, failures, noun) =>
  failed > 0 &&
  section(
    failed > failures.length ? `First ${failures.length} ${noun}` : noun[0].toUpperCase() + noun.slice(1),
    table(["Index", "Arguments", "Error"], failures.map((item) => [item.index ?? "left the source", brief(item.arguments), h("p", {}, item.message)])),
  );

function batchPart({ total, succeeded, failed, unfinished, resumed, reused, rejects, failures }) {
  const counts = { Items: total, Succeeded: succeeded, Failed: failed, Unfinished: unfinished, "From earlier tries": resumed, Reused: reused, Rejects: rejects };
  return [section("Batch", facts(Object.entries(counts))), failuresPart(failed, failures, "failed items")];
}

const PLANNED = { created: "To create", updated: "To update", deleted: "To delete" };

const countsOf = (counts, titles = {}) => Object.entries(counts).map(([name, number]) => [titles[name] ?? name[0].toUpperCase() + name.slice(1), count(number)]);

const syncPart = ({ state, rejects, failures, ...counts }) => [
  section("Sync", facts([...countsOf(counts), ["State", state], ["Rejects", rejects]])),
  failuresPart(counts.rejected, failures, "rejected rows"),
];

const planPart = ({ counts, uri, sample, is_all, approved_by, declined_by }) =>
  section(
    is_all ? "Plan only: nothing was sent" : "Plan",
    facts([...countsOf(counts, PLANNED), ["Whole plan", uri], ["Approved by", approved_by], ["Rejected by", declined_by]]),
    sample?.length > 0 && table(["Tool", "Arguments"], sample.map((call) => [call.tool, brief(call.arguments)])),
  );

const progressPart = (progress) =>
  progress &&
  section(
    "Progress",
    h("progress", { max: progress.total, value: progress.ended, "aria-label": "Calls that have ended" }),
    facts([["Ended", `${count(progress.ended)} of ${count(progress.total)}`], ["Failed", count(progress.failed)]]),
  );

const count = (number) => number?.toLocaleString("en-US");

const extractPart = ({ rows, pages, rate, uri, dropped, since, watermark, variable }) =>
  section(
    "Extract",
    facts([
      ["Rows", count(rows)],
      ["Pages", count(pages)],
      ["Rows a second", count(Math.round(rate))],
      ["File", uri],
      ["Rows left out", count(dropped)],
      ["Asked from", since == null ? null : brief(since)],
      ["Watermark", watermark == null ? null : brief(watermark)],
      ["Watermark's Variable", variable],
    ]),
  );

const stepsPart = (steps) =>
  section(
    "Steps",
    table(
      ["#", "Status", "Tool", "Arguments", "Result", "Duration"],
      steps.map((step, index) => [index + 1, badge(step.status), step.tool, brief(step.arguments), step.error ? h("p", {}, step.error) : brief(step.result), duration(step.duration)]),
    ),
  );

function attemptsPart(record) {
  const row = (number, entry, error) => [number, badge(error ? "failed" : "success"), moment(entry.started_at), duration(entry.duration), h("p", {}, error ?? "The server answered.")];
  const rows = [
    ...(record.earlier_tries ?? []).map((earlier) => row(`Try ${earlier.try_number}`, earlier, earlier.error.message)),
    ...record.attempts.map((attempt, index) => {
      const cells = row(`Try ${record.try_number}, request ${index + 1}`, attempt, attempt.error);
      const hasFailed = record.error && !attempt.error && index === record.attempts.length - 1;
      return hasFailed ? cells.with(1, badge("failed")).with(4, "The server answered; see the error above.") : cells;
    }),
  ];
  // A try that never reached the server made no request.
  if (record.error && !record.attempts.length) rows.push(row(`Try ${record.try_number}`, record, record.error.message));
  return rows.length > 0 && section("Attempts", table(["Attempt", "Status", "Started", "Duration", "Outcome"], rows));
}

export function followCall(main, { dag_id, run_id, task_id, map_index }) {
  const query = { dag_id, run_id, task_id, map_index: Number.parseInt(map_index, 10) >= 0 ? map_index : -1 };
  let drawn;
  async function look() {
    // Only Airflow's own address says which pass of a loop is open.
    const region = [...new URLSearchParams(parent.location.search)].filter(([name]) => name === "region_id" || name === "region_index");
    const reply = load("task", { ...query, ...Object.fromEntries(region) });
    const text = await reply.then(JSON.stringify, () => drawn ?? null);
    if (text !== drawn) await show(main, async () => callView(await reply));
    drawn = text;
    // Also after the end, since the buttons that clear or mark the task are on this very page.
    setTimeout(look, 3000);
  }
  look();
}

function callView(task) {
  const { record } = task;
  if (!record) return withoutRecord(task);
  const title = record.kind === "hook" ? [...new Set(record.steps.map((step) => step.tool))].join(", ") : record.tool;
  return [
    h("header", {}, h("h1", {}, title), badge(hasResumed(task) ? "running" : task.status)),
    endingPart(task),
    facts([
      ["Connection", record.conn_id],
      ["Server", record.server],
      ["Protocol", record.protocol],
      ["Safe to repeat", record.idempotent == null ? null : record.idempotent ? "yes" : "no"],
      ["Job", record.job],
      ["Result", record.kept_from_try == null ? null : `kept from try ${record.kept_from_try}; nothing was sent`],
      ["Started", moment(record.started_at)],
      ["Duration", duration(record.duration)],
      ["Of that, waiting for a person", record.waited ? duration(record.waited) : null],
    ]),
    record.masked?.length > 0 && h("p", { role: "note" }, `The result was changed: *** stands for the value of ${record.masked.join(", ")}.`),
    (record.warnings ?? []).map((warning) => h("p", { role: "note" }, warning)),
    progressPart(task.progress),
    record.sync && syncPart(record.sync),
    record.questions?.length > 0 && questionsPart(task),
    record.writes && writesPart(record.writes),
    record.extract && extractPart(record.extract),
    record.watch &&
      section(
        "Watch",
        facts([
          ["Name", record.watch.name],
          ["Changes in this run", count(record.watch.rows)],
          ["Left to the next run", record.watch.left_over ? count(record.watch.left_over) : null],
          ["Kept from try", record.watch.kept_from_try],
        ]),
      ),
    record.plan && planPart(record.plan),
    record.batch && batchPart(record.batch),
    record.steps?.length > 0 && stepsPart(record.steps),
    record.more_steps?.length > 0 &&
      section("Further calls", table(["Tool", "Calls", "Failures"], record.more_steps.map((more) => [more.tool, more.calls, more.failures]))),
    h("div", { class: "columns" }, part(record, "arguments", argumentsTitle(record)), part(record, "result", "Result")),
    attemptsPart(record),
  ];
}
