// A task's writes on its tab: what each try has sent, and a person's word on those that are unknown.

import { button, copyButton, failure, h, moment, plural, post, section, table } from "./dom.js";
import { brief, facts } from "./value.js";

// What has been typed, by key. The tab is drawn anew whenever the task changes.
const drafts = new Map();
let refusal = null;

function sentLine({ try_number, sent, state, error }) {
  if (!sent) return state === "success" && !error && `Try ${try_number} succeeded, so its calls have run.`;
  const calls = ({ tool, calls, times, is_safe_to_repeat }) =>
    `${calls == null ? "calls" : plural(calls, "call")} of ${tool}${times > calls ? `, ${times.toLocaleString()} times${calls > 1 ? " in all" : ""}` : ""}${is_safe_to_repeat ? " (safe to repeat)" : ""}`;
  return sent.length > 0 && `Try ${try_number} sent ${sent.map(calls).join(" and ")}.`;
}

export function writesPart({ record, ledger, tries = [] }) {
  const lines = tries.map(sentLine).filter(Boolean);
  // A word changes the counts after the record was made.
  const counts = ledger && (!record?.writes || ledger.settled.length) ? { ...ledger.writes, not_run: record?.writes?.not_run ?? ledger.writes.not_run } : record?.writes;
  const isDeclined = record?.kind === "tool" && record.questions?.some(({ action }) => action === "decline" || action === "cancel");
  const titled = counts && [[isDeclined ? "Declined" : "Finished", counts.finished], ["Failed", counts.failed], ["Unknown", counts.unknown], ["Not sent", counts.not_run]];
  return Boolean(counts || lines.length) && section("Writes", counts && facts(titled), lines.map((line) => h("p", {}, line)));
}

const wordIn = ({ has_run, has_value }) => (has_run ? `It ran, ${has_value ? "with a value" : "with no value"}` : "Send it again");
const VERDICTS = { send: "sends it again", replay: "does not send it", refuse: "does not send it", attach: "attaches to its job", look_up: "searches for it first" };
const argumentsOf = (write) => (write.arguments == null ? "not kept" : brief(write.arguments));

function controls(write, query, refresh) {
  const oninput = ({ target }) => drafts.set(write.key, target.value);
  const value = h("input", { id: `value-${write.key}`, "aria-label": "Its value", placeholder: "Its value", size: 14, value: drafts.get(write.key) ?? write.value ?? undefined, oninput });
  const say = (has_run) => async ({ detail }) => {
    // The page may have moved under the second click of a double one.
    if (detail > 1) return;
    buttons.forEach((one) => (one.disabled = true));
    const said = { key: write.key, stamp: write.stamp, has_run, value: value.value };
    refusal = await post(`task/settle?${new URLSearchParams(query())}`, said).then(() => null, ({ message }) => message);
    await refresh();
  };
  const buttons = [button("It ran", say(true)), button("Send it again", say(false))];
  return h("div", { class: "bar" }, value, buttons);
}

export function unknownPart({ ledger, obstacle }, query, refresh) {
  const said = refusal && failure(refusal);
  refusal = null;
  if (!ledger?.unknown.length) return said;
  const maySettle = !obstacle && ledger.unknown.some((write) => write.can_settle);
  const row = (write) => [
    write.try,
    [write.tool, argumentsOf(write)],
    [
      write.word ? h("p", {}, h("strong", {}, wordIn(write.word)), `, said ${write.word.by}`) : h("p", { class: "muted" }, "Not settled"),
      write.value != null && h("p", {}, "Value: ", h("code", {}, write.value)),
      write.can_settle && h("p", { class: "muted" }, `The next try ${VERDICTS[write.verdict]}.`),
      maySettle && write.can_settle && controls(write, query, refresh),
    ],
  ];
  const how =
    "Look at the server, say what became of each, and clear the task. One that ran needs its value, as JSON or plain text, for the task to succeed; " +
    "null will do if nothing reads it. Once you have settled one, a clear sends none of these without your word. Each index of a mapped task has a list of its own.";
  return section(
    "Unknown writes",
    h("p", { class: "muted" }, maySettle ? how : (obstacle ?? "They went through the hook, so they cannot be settled one by one.")),
    said,
    table(["Try", "Call", "What became of it"], ledger.unknown.map(row)),
    ledger.more_unknown > 0 && h("p", { class: "muted" }, `'airflow-mcp state settle' lists the other ${ledger.more_unknown.toLocaleString()}.`),
  );
}

/** The ledger goes when the task succeeds, and the record then has its words. */
export function settledPart({ ledger, record }) {
  const words = ledger?.settled ?? record?.settled ?? [];
  const row = (word) => [word.try, [word.tool, argumentsOf(word)], wordIn(word), word.by, moment(word.at)];
  return words.length > 0 && section("Who settled what", table(["Try", "Call", "Word", "By", "When"], words.map(row)));
}

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** A sync's state lies where only a worker may be able to reach it, so the command settles it. */
export function syncUnknownPart({ state, unknown = [] }) {
  const command = (key, word) => `airflow-mcp state settle ${quoted(state)} --key=${quoted(key)} ${word}`;
  const copies = (key) => h("div", { class: "bar" }, copyButton("Copy: it ran", command(key, "--ran")), copyButton("Copy: send it again", command(key, "--send-again")));
  return (
    unknown.length > 0 &&
    section(
      "Unknown writes",
      h("p", { class: "muted" }, "As this try left them. Look at the server, and settle each with ", h("code", {}, `airflow-mcp state settle ${quoted(state)} --key KEY`), " and ", h("code", {}, "--ran ID"), " or ", h("code", {}, "--send-again"), "."),
      table(["Key", "Write", "Row", "Command"], unknown.map(({ key, write, row }) => [key, write, brief(row), copies(key)])),
    )
  );
}
