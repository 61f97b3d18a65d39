// The test console. Its history lasts as long as the page.

import { airflowLink, badge, button, copyButton, duration, failure, fill, h, load, notice, plural, section, select } from "./dom.js";
import { argumentForm } from "./form.js";
import { ToolRun } from "./tool_run.js";
import { rowsOf, valueView } from "./value.js";

function outcomeOf(run) {
  if (run.status !== "success") return run.error && failure(run.error);
  const rows = rowsOf(run.result);
  const total = `${plural(rows ? rows.length : 1, "row")} in ${duration(run.seconds)}`;
  return [h("p", { class: "total" }, total), valueView(run.result, "result")];
}

function connectionPart(endpoint) {
  const server = { type: "http", url: endpoint, headers: { Authorization: "Bearer ${AIRFLOW_TOKEN}" } };
  const settings = JSON.stringify({ mcpServers: { airflow: server } }, null, 2);
  return section(
    "Connect a client",
    h("div", { class: "bar" }, h("code", {}, endpoint), copyButton("Copy endpoint", endpoint), copyButton("Copy configuration", settings)),
    h("div", { class: "json" }, settings),
    h("p", { class: "muted" }, "The token comes from Airflow's /auth/token."),
  );
}

export async function consoleView() {
  const { tools, endpoint } = await load("published");
  if (!tools.length) {
    return [notice("No published DAGs", "Call publish_as_tool(...) in a DAG that you may read, and it appears here."), connectionPart(endpoint)];
  }
  const runs = [];
  let tool, form, shown;
  const [about, fields, outcome] = [h("div"), h("div"), h("div")];
  const [steps, history] = [h("ol", { class: "steps", "aria-label": "Steps", "aria-live": "polite" }), h("ol", { class: "history", "aria-label": "History" })];
  const start = h("button", { class: "primary" }, "Run");
  const cancel = button("Cancel", () => shown.cancel());
  const label = ({ name, dag_id, enabled }) => `${name}${name === dag_id ? "" : ` (${dag_id})`}${enabled ? "" : " – disabled"}`;
  const picker = select("Published DAG", tools.map((each, index) => [index, label(each)]), (index) => (choose(tools[index]), draw(null)));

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
    start.disabled = Boolean(tool.obstacle);
    const step = ({ name, detail, seconds }) => h("li", {}, h("span", { class: "muted" }, duration(seconds)), h("strong", {}, name), h("span", {}, detail));
    fill(steps, run?.steps.map(step));
    fill(outcome, run ? outcomeOf(run) : notice("Nothing has run yet", "Run calls the tool as an agent would, and starts a real DAG run."));
    drawHistory();
  }

  function drawHistory() {
    for (const run of runs) {
      run.entry.setAttribute("aria-current", run === shown);
      fill(run.entry, badge(run.status), h("span", {}, run.tool.name), h("span", { class: "muted" }, new Date(run.at).toLocaleTimeString()));
    }
    historyPart.hidden = !runs.length;
  }

  function onsubmit(event) {
    event.preventDefault();
    const args = form.arguments();
    if (!args) return;
    const run = new ToolRun(tool, form.texts(), () => (run === shown ? draw(run) : drawHistory()));
    run.entry = button("", () => (choose(run.tool), form.restore(run.texts), draw(run)));
    history.prepend(h("li", {}, run.entry));
    runs.push((shown = run));
    run.start(args);
  }

  const historyPart = section("This visit's runs", history);
  choose(tools[0]);
  draw(null);
  const actions = h("div", { class: "bar" }, start, cancel, button("Reset", () => form.reset()));
  return h(
    "div",
    { class: "columns" },
    section("Tool", picker, about, h("form", { onsubmit }, fields, actions)),
    h("div", {}, section("Run", steps, outcome), historyPart, connectionPart(endpoint)),
  );
}
