// The task's tab.

import { airflowLink, badge, button, duration, failure, h, load, moment, notice, section, show, table } from "./dom.js";
import { brief, facts, valueView } from "./value.js";
import { settledPart, syncUnknownPart, unknownPart, writesPart } from "./writes.js";

const WAYS_OUT = {
  MCPArgumentError: "Correct the arguments in the DAG or in the run's Params.",
  MCPAuthError: "Correct the connection's credentials.",
  MCPConfigError: "Correct the connection or the task.",
  MCPConnectionError: "Wait until the server is back.",
  MCPDriftError: "Adapt the DAG to the server's change.",
  MCPOutputError: "Mend what the error names.",
  MCPProtocolError: "Look at the server's own log.",
  MCPToolError: "The tool itself refused, and may well refuse the same call again. Correct the arguments, or mend at the server what the error names.",
};
const INTERRUPTIONS = {
  stop: ["The task was stopped", "A person has marked or cleared it, or its worker was shut down. The server is not at fault."],
  timeout: ["The task ran out of time", "Raise its execution_timeout, or find out why the server took so long."],
};
const NOT_DELIVERED = "Nothing was delivered, and no watermark has moved.";
const NOT_ENDED = "An extract delivers its rows only after the last page, and moves its watermark only when the task succeeds.";

function wayOut({ type, message }) {
  const view = message.match(/\/plugin\/mcp#view=connections&\S+(?= or with: airflow-mcp login )/);
  return view ? [airflowLink(view[0], "Sign the connection in"), "."] : WAYS_OUT[type];
}

const ENDED = ["success", "failed", "skipped", "upstream_failed", "removed"];
const ACTIONS = { accept: "Accepted", decline: "Declined", cancel: "Cancelled", unfit: "The answer did not fit" };

function failurePart(title, cause, ...advice) {
  const next = advice.filter(Boolean).flatMap((part, index) => (index ? [" ", part] : [part]));
  return failure(h("strong", {}, title), h("p", {}, cause), next.length > 0 && h("p", {}, h("strong", {}, "Next: "), next));
}

/** Why the task is not plainly green. The record may be older than the task's state, and the outlook is not. */
function endingPart({ record, cause, outlook, status, state, page, try: number }) {
  const log = airflowLink(page, "The task's log");
  const undelivered = record.extract && !("uri" in record.extract) && NOT_DELIVERED;
  if (state === "up_for_retry") return retryPart(record.error ? cause : [log, " says why."], undelivered, outlook);
  // Airflow 3.4 counts a try while it still waits for it.
  if (status === "cleared" || number > record.try_number) return notice("The task runs again", ["This is the record of its last try. ", outlook]);
  if (record.error) {
    const [title, advice] = INTERRUPTIONS[record.ended_by] ?? [record.error.type, wayOut(record.error)];
    return failurePart(title, [cause, undelivered && `\n${undelivered}`], advice, outlook);
  }
  if (status === "failed" && record.status === "waiting") {
    return failurePart("The task failed while it waited", ["It timed out, or was stopped. ", log, " says which."], outlook);
  }
  if (status === "failed") return failurePart("The task failed after its calls had ended", [log, " says why, unless a person marked it as failed."], outlook);
  return Boolean(record.writes || record.sync || record.sent?.length) && h("p", { class: "muted" }, outlook);
}

const retryPart = (cause, ...more) => notice("This try failed, and Airflow will try again", [cause, ...more.filter(Boolean).map((part) => `\n${part}`)]);

function withoutRecord({ state, is_ours, ledger, outlook, page, progress }) {
  const log = airflowLink(page, "Its log");
  const cause = ["It was killed or stopped, or it failed before its call. ", log, " says which.", isOfExtract(progress) && ` ${NOT_ENDED}`];
  const hasBegun = is_ours || ledger;
  if (state === "up_for_retry" && hasBegun) return retryPart(cause, outlook);
  if (state === "failed" && hasBegun) return failurePart("The task ended without a record", cause, outlook);
  if (state === "running") return notice("The task is running", ["Its MCP calls appear here when it ends or waits. ", log, " shows them as they go."]);
  if (state === "success" && hasBegun) return notice("The task succeeded without a record", ["A person may have marked it so. ", outlook]);
  if (state !== "success" && state !== "failed") return notice(ENDED.includes(state) ? "The task did not run" : "The task has yet to run", ["Its MCP calls will appear here. ", ledger && outlook]);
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

function argumentsTitle({ kind, may_have_run, attempts }) {
  if (kind === "batch") return "Items as given";
  if (!["tool", "sensor", "resource"].includes(kind)) return "Arguments";
  return may_have_run && attempts.length ? "Arguments as sent" : may_have_run ? "Arguments" : "Arguments, not sent";
}

function part(record, name, title) {
  const note = record.truncated.includes(name) && h("p", { class: "muted" }, "Shortened here.", name === "result" && " The XCom return_value has all of it.");
  return record[name] != null && section(title, valueView(record[name], name), note);
}

/** The record has the first ones, and an XCom of its own has the first thousand. */
function failuresPart(failed, failures, noun, query) {
  const draw = (listed, more) => [
    table(["Index", "Arguments", "Error"], listed.map((item) => [item.index ?? "left the source", brief(item.arguments), h("p", {}, item.message)])),
    failed > listed.length && h("p", { class: "muted" }, `The first ${count(listed.length)} of ${count(failed)}. `, more ?? "The file at rejects_path has all of them, if the task sets it."),
  ];
  const all = async () => {
    const listed = await load("task/failures", query());
    return draw(listed.map((item, index) => failures[index] ?? item).concat(failures.slice(listed.length)));
  };
  const body = h("div", {}, draw(failures, button("Show more", () => show(body, all))));
  return failed > 0 && section(noun, body);
}

function batchPart({ total, succeeded, failed, unfinished, resumed, reused, rejects, failures }, query) {
  const counts = { Items: total, Succeeded: succeeded, Failed: failed, Unfinished: unfinished, "From earlier tries": resumed, Reused: reused, Rejects: rejects };
  return [section("Batch", facts(Object.entries(counts))), failuresPart(failed, failures, "Failed items", query)];
}

const PLANNED = { created: "To create", updated: "To update", deleted: "To delete" };

const countsOf = (counts, titles = {}) => Object.entries(counts).map(([name, number]) => [titles[name] ?? name[0].toUpperCase() + name.slice(1), count(number)]);

const syncPart = ({ state, rejects, failures, unknown, ...counts }, query) => [
  syncUnknownPart({ state, unknown }),
  section("Sync", facts([...countsOf(counts), ["State", state], ["Rejects", rejects]])),
  failuresPart(counts.rejected, failures, "Rejected rows", query),
];

const planPart = ({ counts, uri, sample, is_all, approved_by, declined_by }) =>
  section(
    is_all ? "Plan only: nothing was sent" : "Plan",
    facts([...countsOf(counts, PLANNED), ["Whole plan", uri], ["Approved by", approved_by], ["Rejected by", declined_by]]),
    sample?.length > 0 && table(["Tool", "Arguments"], sample.map((call) => [call.tool, brief(call.arguments)])),
  );

const isOfExtract = (progress) => progress?.pages != null;

function progressPart(progress) {
  if (isOfExtract(progress)) return extractPart(progress, "Extract, as last noted");
  return (
    progress &&
    section(
      "Progress",
      h("progress", { max: progress.total, value: progress.ended, "aria-label": "Calls that have ended" }),
      facts([["Ended", `${count(progress.ended)} of ${count(progress.total)}`], ["Failed", count(progress.failed)]]),
    )
  );
}

const count = (number) => number?.toLocaleString("en-US");

const extractPart = ({ rows, pages, rate, uri, dropped, since, watermark, variable }, title = "Extract") =>
  section(
    title,
    facts([
      [uri === undefined ? "Rows read" : "Rows", count(rows)],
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

const attemptRow = (name, { started_at, duration: seconds }, status, outcome) => [name, badge(status), started_at && moment(started_at), duration(seconds), h("p", {}, outcome)];

function tryRow(one) {
  const row = (status, outcome) => attemptRow(`Try ${one.try_number}`, one, status, outcome);
  if (one.error) return row("failed", one.error);
  if (one.status === "success") return row("success", one.state === "failed" ? "Its calls ended. Then it failed, or was marked so." : "Its calls ended.");
  if (one.state === "success" || one.state === "skipped") return row(one.state, `Airflow has it as ${one.state}.`);
  return row("failed", "It was killed, stopped or marked as failed, or it failed apart from its calls.");
}

/** The try that the record is of. One row says how it failed, unless its last request does. */
function requestRows({ attempts, error, ended_by, extract, status }, one, isOnlyTry) {
  const isByLast = error && attempts.length > 0 && !ended_by && (!extract || extract.failed_page);
  const rows = attempts.map((attempt, index) => {
    // An extract has the requests for the page that failed, or else its first and those that were repeated.
    const page = extract && (extract.failed_page ?? (index === 0 && 1));
    const name = `Try ${one.try_number}${page ? `, page ${page}` : ""}, request ${index + 1}`;
    const fault = attempt.error ?? (isByLast && index === attempts.length - 1 && "The server answered; see the error above.");
    return attemptRow(name, attempt, fault ? "failed" : "success", fault || "The server answered.");
  });
  const needsRow = error ? !isByLast : !rows.length && !isOnlyTry && status !== "waiting";
  return needsRow ? [...rows, tryRow(one)] : rows;
}

function attemptsPart({ record, tries = [] }) {
  const rows = tries.flatMap((one) => (one.try_number === record?.try_number ? requestRows(record, one, tries.length === 1) : [tryRow(one)]));
  return rows.length > 0 && section("Attempts", table(["Attempt", "Status", "Started", "Duration", "Outcome"], rows));
}

export function followCall(main, { dag_id, run_id, task_id, map_index }) {
  const names = { dag_id, run_id, task_id, map_index: Number.parseInt(map_index, 10) >= 0 ? map_index : -1 };
  // Only Airflow's own address says which pass of a loop is open.
  const region = () => [...new URLSearchParams(parent.location.search)].filter(([name]) => name === "region_id" || name === "region_index");
  const query = () => ({ ...names, ...Object.fromEntries(region()) });
  let drawn, latest;
  async function look(isForced) {
    const reply = (latest = load("task", query()));
    if (isForced) drawn = undefined;
    const text = await reply.then(JSON.stringify, () => drawn ?? null);
    // An answer from before a person's word must not be drawn over one from after it.
    if (reply !== latest || text === drawn) return;
    drawn = text;
    await show(main, async () => callView(await reply, query, () => look(true)));
  }
  // Also after the end, since the buttons that clear or mark the task are on this very page.
  async function follow() {
    const began = performance.now();
    await look();
    // A large ledger takes the API server a while to read.
    setTimeout(follow, Math.min(30_000, Math.max(3000, 5 * (performance.now() - began))));
  }
  follow();
}

function callView(task, query, refresh) {
  const { record } = task;
  const unknown = unknownPart(task, query, refresh);
  if (!record) {
    const isOurs = task.is_ours || task.ledger;
    return [withoutRecord(task), unknown, progressPart(task.progress), isOurs && [writesPart(task), settledPart(task), attemptsPart(task)]];
  }
  const title = record.kind === "hook" ? [...new Set(record.steps.map((step) => step.tool))].join(", ") : record.tool;
  return [
    h("header", {}, h("h1", {}, title), badge(hasResumed(task) ? "running" : task.status)),
    endingPart(task),
    unknown,
    facts([
      ["Connection", record.conn_id],
      ["Server", record.server],
      ["Protocol", record.protocol],
      ["Safe to repeat", record.idempotent == null ? null : record.idempotent ? "yes" : "no"],
      ["Job", record.job],
      ["Result", record.kept_from_try == null ? null : record.settled?.at(-1)?.has_run ? "from a person's word; nothing was sent" : `kept from try ${record.kept_from_try}; nothing was sent`],
      ["Started", moment(record.started_at)],
      ["Duration", duration(record.duration)],
      ["Of that, waiting for a person", record.waited ? duration(record.waited) : null],
    ]),
    record.masked?.length > 0 && h("p", { role: "note" }, `The result was changed: *** stands for the value of ${record.masked.join(", ")}.`),
    (record.warnings ?? []).map((warning) => h("p", { role: "note" }, warning)),
    progressPart(task.progress),
    record.sync && syncPart(record.sync, query),
    record.questions?.length > 0 && questionsPart(task),
    writesPart(task),
    settledPart(task),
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
    record.batch && batchPart(record.batch, query),
    record.steps?.length > 0 && stepsPart(record.steps),
    record.more_steps?.length > 0 &&
      section("Further calls", table(["Tool", "Calls", "Failures"], record.more_steps.map((more) => [more.tool, more.calls, more.failures]))),
    h("div", { class: "columns" }, part(record, "arguments", argumentsTitle(record)), part(record, "result", "Result")),
    attemptsPart(task),
  ];
}
