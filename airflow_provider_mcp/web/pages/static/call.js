// The task's tab.

import { badge, duration, failure, h, load, moment, notice, section, table } from "./dom.js";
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

/** What clearing the task will do. It is the ledger's word, and never follows the error's class. */
function clearing({ on_clear, may_have_run, idempotent, error }) {
  if (on_clear) return error?.message.includes(on_clear) ? null : on_clear;
  // A record from before the ledger lacks the field.
  if (on_clear === undefined && may_have_run && !idempotent) return "The tool may have run. Look at the server before you clear the task.";
  return "No write has run, so it is safe to clear the task.";
}

function errorPart(record) {
  const next = [WAYS_OUT[record.error.type], clearing(record)].filter(Boolean).join(" ");
  return failure(h("strong", {}, record.error.type), h("p", {}, record.error.message), next ? h("p", {}, h("strong", {}, "Next: "), next) : null);
}

const facts = (entries) =>
  h("dl", {}, entries.filter(([, value]) => value != null).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, [value]))));

function part(record, name, title) {
  const note = record.truncated.includes(name) && h("p", { class: "muted" }, "Shortened here.", name === "result" && " The XCom return_value has all of it.");
  return record[name] != null && section(title, valueView(record[name], name), note);
}

function batchPart({ total, succeeded, failed, unfinished, resumed, failures }) {
  const counts = { Items: total, Succeeded: succeeded, Failed: failed, Unfinished: unfinished, "From earlier tries": resumed };
  return [
    section("Batch", facts(Object.entries(counts))),
    failed > 0 &&
      section(
        failed > failures.length ? `First ${failures.length} failed items` : "Failed items",
        table(["Index", "Arguments", "Error"], failures.map((item) => [item.index, brief(item.arguments), item.message])),
      ),
  ];
}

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
      ["Asked from", since == null ? null : String(since)],
      ["Watermark", watermark == null ? null : String(watermark)],
      ["Watermark's Variable", variable],
    ]),
  );

const stepsPart = (steps) =>
  section(
    "Steps",
    table(
      ["#", "Status", "Tool", "Arguments", "Result", "Duration"],
      steps.map((step, index) => [index + 1, badge(step.status), step.tool, brief(step.arguments), step.error ?? brief(step.result), duration(step.duration)]),
    ),
  );

function attemptsPart(record) {
  const row = (number, entry, error) => [number, badge(error ? "failed" : "success"), moment(entry.started_at), duration(entry.duration), error ?? "The server answered."];
  const rows = [
    ...(record.earlier_tries ?? []).map((earlier) => row(`Try ${earlier.try_number}`, earlier, earlier.error.message)),
    ...record.attempts.map((attempt, index) => {
      const cells = row(`Try ${record.try_number}, request ${index + 1}`, attempt, attempt.error);
      const hasFailed = record.error && !attempt.error && index === record.attempts.length - 1;
      return hasFailed ? cells.with(1, badge("failed")).with(4, "The server answered; see the error above.") : cells;
    }),
  ];
  const lacksTries = record.try_number > 1 && !record.earlier_tries && record.kind !== "hook";
  return [
    rows.length > 0 && section("Attempts", table(["Attempt", "Status", "Started", "Duration", "Outcome"], rows)),
    lacksTries && h("p", { class: "muted" }, "Showing earlier tries needs Airflow 3.3. They are in the task's logs."),
  ];
}

export async function callView(task) {
  const record = await load("call", { ...task, map_index: Number.parseInt(task.map_index, 10) >= 0 ? task.map_index : -1 });
  if (!record?.version) {
    return notice("No MCP call here", "An MCP task shows its call here once a try has ended or is waiting. Another task has one only if it uses MCPHook.");
  }
  return [
    h("header", {}, h("h1", {}, record.tool), badge(record.status)),
    record.error ? errorPart(record) : record.on_clear && record.status === "success" && h("p", { class: "muted" }, record.on_clear),
    facts([
      ["Connection", record.conn_id],
      ["Server", record.server],
      ["Protocol", record.protocol],
      ["Safe to repeat", record.idempotent == null ? null : record.idempotent ? "yes" : "no"],
      ["Job", record.job],
      ["Result", record.kept_from_try == null ? null : `kept from try ${record.kept_from_try}; nothing was sent`],
      ["Started", moment(record.started_at)],
      ["Duration", duration(record.duration)],
    ]),
    record.masked?.length > 0 && h("p", { role: "note" }, `The result was changed: *** stands for the value of ${record.masked.join(", ")}.`),
    (record.warnings ?? []).map((warning) => h("p", { role: "note" }, warning)),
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
    record.batch && batchPart(record.batch),
    record.steps?.length > 0 && stepsPart(record.steps),
    record.more_steps?.length > 0 &&
      section("Further calls", table(["Tool", "Calls", "Failures"], record.more_steps.map((more) => [more.tool, more.calls, more.failures]))),
    h("div", { class: "columns" }, part(record, "arguments", record.may_have_run && record.attempts.length ? "Arguments as sent" : "Arguments"), part(record, "result", "Result")),
    attemptsPart(record),
  ];
}
