// Each tool's figures, and the recent calls.

import { airflowLink, badge, button, duration, fill, h, load, moment, notice, plural, section, select, show, table } from "./dom.js";

const PERIODS = [[24, "Last 24 hours"], [1, "Last hour"], [168, "Last 7 days"], [720, "Last 30 days"]];
const STATUSES = [["", "Any status"], ["failed", "Failed"], ["success", "Success"], ["waiting", "Waiting"]];

// The row already names the tool and the connection.
const clipped = (text) => h("span", { class: "clipped", title: text }, text.replace(/^Tool '.*?' on connection '.*?': /, ""));

function chart({ chart: buckets, calls, failures }) {
  const most = Math.max(...buckets.map(([count]) => count));
  const bar = (index, count, kind) => {
    const height = count ? Math.max(2, (22 * count) / most) : 1;
    return h("rect", { x: index * 5, y: 24 - height, width: 4, height, class: count ? kind : "none" });
  };
  const label = `${plural(calls, "call")} over the period, ${failures} failed`;
  const bars = buckets.map(([count, failed], index) => [bar(index, count, "good"), failed > 0 && bar(index, failed, "bad")]);
  return h("svg", { width: 120, height: 24, role: "img", "aria-label": label }, h("title", {}, label), bars);
}

function toolRow(tool, narrowTo) {
  const error = tool.last_error;
  const rate = `${((100 * tool.failures) / tool.calls).toFixed(tool.failures ? 1 : 0)}%`;
  return [
    tool.conn_id,
    button(tool.tool, () => narrowTo(tool), { class: "link", title: "Show its calls" }),
    tool.calls.toLocaleString(),
    h("span", { class: tool.failures ? "bad" : null }, rate),
    duration(tool.p50),
    duration(tool.p95),
    chart(tool),
    tool.has_drifted ? h("span", { class: "badge failed" }, "drifted") : "–",
    error ? [clipped(error.message), h("small", { class: "muted" }, moment(error.at))] : "–",
  ];
}

const WATCH_STATES = {
  watching: ["success"],
  failing: ["failed"],
  paused: ["waiting", "Every DAG on it is paused."],
  "not started": ["waiting", "It starts once a triggerer has picked it up."],
  stopped: ["failed", "It has stopped reporting. Check that a triggerer is running."],
};

function watchRow(watch) {
  const [kind, advice] = WATCH_STATES[watch.state];
  const time = (iso) => (iso ? moment(iso) : "–");
  return [
    airflowLink(`/assets/${watch.asset_id}`, watch.name),
    h("span", { class: `badge ${kind}` }, watch.state),
    watch.conn_id,
    watch.tool ?? "a resource",
    watch.dag_ids.map((id) => h("div", {}, airflowLink(`/dags/${encodeURIComponent(id)}`, id))),
    time(watch.good_look_at),
    time(watch.woken_at),
    time(watch.baseline_at),
    [advice, watch.error, ...watch.warnings].filter(Boolean).map((text) => h("div", {}, clipped(text))),
  ];
}

const watchesPart = (watches) =>
  watches.length > 0 &&
  section("Watches", table(["Watch", "State", "Connection", "Looks at", "DAGs", "Last good look", "Last change", "Baseline", "Notes"], watches.map(watchRow)));

const callRow = (call) => [
  badge(call.status),
  moment(call.started_at),
  airflowLink(call.page, `${call.dag_id} › ${call.task_id}${call.map_index < 0 ? "" : ` [${call.map_index}]`}`),
  call.conn_id,
  call.kind === "batch" ? `${call.tool} (batch)` : call.tool,
  duration(call.duration),
  call.error ? clipped(call.error.message) : "",
];

export async function healthView() {
  const query = { hours: 24, page: 0, conn_id: "", tool: "", status: "", dag_id: "" };
  const [tools, calls] = [h("div"), h("div")];
  const [newer, older] = [-1, 1].map((step) => button(step < 0 ? "Newer" : "Older", () => narrow({ page: query.page + step })));
  const pageNumber = h("span", { class: "muted" });
  const inputs = Object.entries({ conn_id: "Connection", tool: "Tool", dag_id: "DAG" }).map(([name, label]) =>
    h("input", { type: "search", name, placeholder: label, "aria-label": label, onchange: ({ target }) => narrow({ [name]: target.value.trim() }) }),
  );

  function narrow(change) {
    Object.assign(query, { page: 0 }, change);
    inputs.forEach((input) => (input.value = query[input.name]));
    return show(calls, async () => {
      const found = await load("calls", query);
      [newer.disabled, older.disabled] = [query.page === 0, !found.has_more];
      fill(pageNumber, `Page ${query.page + 1}`);
      return found.calls.length
        ? table(["Status", "Started", "Task", "Connection", "Tool", "Duration", "Error"], found.calls.map(callRow))
        : notice("No calls match", "Choose a longer period, or clear a filter.");
    });
  }

  async function refresh(change) {
    Object.assign(query, change);
    await show(tools, async () => {
      const health = await load("health", { hours: query.hours });
      const rows = health.tools.map((tool) => toolRow(tool, ({ conn_id, tool }) => narrow({ conn_id, tool })));
      return [
        rows.length
          ? table(["Connection", "Tool", "Calls", "Failed", "p50", "p95", "Over time", "Drift", "Last error"], rows)
          : notice("No MCP calls in this period", "Calls appear here once a task such as MCPToolOperator has run in a DAG that you may read."),
        !health.counts_earlier_tries && h("p", { class: "muted" }, "Before Airflow 3.3 only each task's last try is counted."),
        watchesPart(health.watches),
      ];
    });
    await narrow({});
  }

  refresh({});
  return [
    section("Servers and tools", h("div", { class: "bar" }, select("Period", PERIODS, (hours) => refresh({ hours })), button("Refresh", () => refresh({}))), tools),
    section(
      "Recent calls",
      h("div", { class: "bar" }, inputs, select("Status", STATUSES, (status) => narrow({ status }))),
      calls,
      h("div", { class: "bar" }, newer, pageNumber, older),
    ),
  ];
}
