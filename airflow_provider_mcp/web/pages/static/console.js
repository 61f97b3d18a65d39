// The test console. Its history lasts as long as the page, and the address keeps the run that is shown.

import { address, follow, go } from "./address.js";
import { airflowLink, badge, button, copyButton, duration, failure, fill, h, load, loadFromAirflow, moment, notice, plural, section, select } from "./dom.js";
import { argumentForm } from "./form.js";
import { ToolRun } from "./tool_run.js";
import { valueView } from "./value.js";

/** Only a list counts as rows, or an object that is just a wrapping for one. */
function headline(result) {
  const members = result.type === "FeatureCollection" ? [result.features] : Object.values(result);
  return members.length === 1 && Array.isArray(members[0]) ? plural(members[0].length, "row") : "Answered";
}

function outcomeOf(run) {
  const page = `/dags/${encodeURIComponent(run.tool.dag_id)}/runs${run.jobId ? `/${encodeURIComponent(run.jobId.split("/")[1])}` : ""}`;
  const [, error = run.error, task] = run.error?.match(/^(.*) See \S+\/runs\/[^/\s]+(\/tasks\/\S+)?$/s) ?? [];
  const link = h("p", {}, airflowLink(page + (task ?? ""), task ? "Open the failed task" : run.jobId ? "Open the run" : "Open the DAG's runs"));
  if (run.status !== "success") return [error && failure(error), link];
  return [h("p", { class: "total" }, `${headline(run.result)} in ${duration(run.seconds)}`), link, valueView(run.result, "result")];
}

function connectionPart({ endpoint, oauth }) {
  const server = { type: "http", url: endpoint, headers: oauth ? undefined : { Authorization: "Bearer ${AIRFLOW_TOKEN}" } };
  const settings = JSON.stringify({ mcpServers: { airflow: server } }, null, 2);
  return section(
    "Connect a client",
    h("div", { class: "bar" }, h("code", {}, endpoint), copyButton("Copy endpoint", endpoint), copyButton("Copy configuration", settings)),
    h("div", { class: "json" }, settings),
    h("p", { class: "muted" }, oauth ? "The client will ask you to sign in." : "The token comes from Airflow's /auth/token."),
  );
}

export async function consoleView() {
  const { tools, ...access } = await load("published");
  if (!tools.length) {
    return [notice("No published DAGs", "Call publish_as_tool(...) in a DAG that you may read, and it appears here."), connectionPart(access)];
  }
  const runs = [];
  let tool, form, shown;
  const [about, fields, outcome] = [h("div"), h("div"), h("div")];
  const [steps, history] = [h("ol", { class: "steps", "aria-label": "Steps", "aria-live": "polite" }), h("ol", { class: "history", "aria-label": "History" })];
  const start = h("button", { class: "primary", onclick: (event) => event.detail > 1 && event.preventDefault() }, "Run");
  const cancel = button("Cancel", () => shown.cancel());
  const label = ({ name, dag_id, enabled }) => `${name}${name === dag_id ? "" : ` (${dag_id})`}${enabled ? "" : " – disabled"}`;
  const picker = select("Published DAG", tools.map((each, index) => [index, label(each)]), (index) => go({ dag: tools[index].dag_id, job: "" }));

  function choose(chosen) {
    [tool, form, picker.value] = [chosen, argumentForm(chosen), tools.indexOf(chosen)];
    fill(
      about,
      h("p", {}, tool.description),
      h("p", { class: "muted" }, airflowLink(`/dags/${encodeURIComponent(tool.dag_id)}`, tool.dag_id), ` · ${tool.mode}`, !tool.enabled && " · hidden from agents"),
      tool.obstacle && failure(tool.obstacle),
    );
    fill(fields, form.nodes.length ? form.nodes : h("p", { class: "muted" }, "It takes no arguments."));
  }

  function draw(run) {
    shown = run;
    cancel.disabled = run?.status !== "running";
    start.disabled = Boolean(tool.obstacle) || Boolean(run && !run.isOver);
    const step = ({ name, detail, seconds }) => h("li", {}, h("span", { class: "muted" }, duration(seconds)), h("strong", {}, name), h("span", {}, detail));
    fill(steps, run?.steps.map(step));
    fill(outcome, run ? outcomeOf(run) : notice("Nothing has run yet", "Run calls the tool as an agent would, and starts a real DAG run."));
    drawHistory();
  }

  function drawHistory() {
    for (const run of runs) {
      run.entry.setAttribute("aria-current", run === shown);
      fill(run.entry, badge(run.status), h("span", {}, run.tool.name), h("span", { class: "muted" }, moment(run.at)));
    }
    historyPart.hidden = !runs.length;
  }

  function addRun(texts) {
    const onchange = () => {
      if (run !== shown) return drawHistory();
      draw(run);
      if (run.jobId !== address().job) go({ dag: run.tool.dag_id, job: run.jobId }, { replace: true });
    };
    const run = new ToolRun(tool, texts, onchange);
    run.entry = button("", () => (open(run), go({ dag: run.tool.dag_id, job: run.jobId })));
    history.prepend(h("li", {}, run.entry));
    runs.push((shown = run));
    return run;
  }

  function open(run) {
    choose(run.tool);
    form.restore(run.texts);
    draw(run);
  }

  /** The fields stay blank until the run has said what it was given. Their defaults would pass for its input. */
  async function resume(job) {
    const { textsOf } = form;
    const run = addRun(textsOf({}));
    open(run);
    run.follow(job, "Following a run that was started before.");
    const path = `/dags/${encodeURIComponent(tool.dag_id)}/dagRuns/${encodeURIComponent(job.split("/")[1])}`;
    const blank = String(run.texts);
    // If it cannot be read, the run's own outcome says why.
    const { conf } = await loadFromAirflow(path).catch(() => ({}));
    run.texts = textsOf(conf ?? {});
    if (run === shown && String(form.texts()) === blank) form.restore(run.texts);
  }

  function onsubmit(event) {
    event.preventDefault();
    const args = form.arguments();
    if (args) addRun(form.texts()).start(args);
  }

  const historyPart = section("This visit's runs", history);
  follow(({ dag, job }) => {
    const wanted = tools.find((each) => each.dag_id === dag) ?? tools[0];
    if (wanted === tool && job === shown?.jobId) return;
    const known = job && runs.find((run) => run.jobId === job);
    if (known) return open(known);
    choose(wanted);
    draw(null);
    if (job?.startsWith(`${wanted.dag_id}/`)) resume(job);
  });
  const actions = h("div", { class: "bar" }, start, cancel, button("Reset", () => form.reset()));
  return h(
    "div",
    { class: "columns" },
    section("Tool", picker, about, h("form", { onsubmit }, fields, actions)),
    h("div", {}, section("Run", steps, outcome), historyPart, connectionPart(access)),
  );
}
