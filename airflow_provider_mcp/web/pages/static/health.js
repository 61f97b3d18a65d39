// Each tool's figures, the watches, and the recent calls.

import { checked, follow, go, isWhole } from "./address.js";
import { airflowLink, badge, button, duration, failure, fill, h, load, moment, notice, plural, section, select, show, table, timeText } from "./dom.js";

const PERIODS = [["", "Last 24 hours"], [1, "Last hour"], [168, "Last 7 days"], [720, "Last 30 days"]];
const STATUSES = [
  ["", "Any status"],
  ["failed", "With a failure"],
  ...["success", "partly failed", "declined", "up for retry", "waiting", "running", "cleared", "skipped", "marked success", "removed", "unreadable"].map(
    (status) => [status, status[0].toUpperCase() + status.slice(1)],
  ),
];
// The bounds are those of the routes.
const IN_ADDRESS = { hours: isWhole(1, 366 * 24), page: isWhole(0, 100_000), status: (text) => STATUSES.some(([status]) => status === text) };
const WATCH_STATES = {
  watching: ["success"],
  failing: ["failed"],
  slow: ["waiting"],
  paused: ["waiting", "Every DAG on it is paused."],
  "not started": ["waiting", "It starts once a triggerer has picked it up."],
  stopped: ["failed", "It has stopped reporting. Check that a triggerer is running."],
};

const clipped = (text) => h("span", { class: "clipped", title: text }, text);
// The row already names the tool and the connection.
const OPENING = /Tool '.*?' on connection '.*?': (the tool reported an error: )?(Error executing tool \S+: )?/;
const note = (text) => h("span", { class: "note", title: text }, text.replace(OPENING, ""));
// A summary keeps 300 characters of an error. The link leads to all of it.
const errorLink = (page, message) => airflowLink(page, note(message.length < 300 ? message : `${message.replace(/…$/, "")}…`));
const counted = (failures) => h("span", { class: failures ? "bad" : null }, failures.toLocaleString());
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function chart(buckets, { width, height }, labelOf) {
  const [most, step] = [Math.max(...buckets.map(([count]) => count)), width / buckets.length];
  const bar = (index, count, kind) => {
    const size = count ? Math.max(2, (height * count) / most) : 1;
    const shape = { x: index * step, y: height - size, width: step - 1, height: size, class: count ? kind : "none" };
    return h("rect", shape, h("title", {}, `${labelOf(index)}: ${plural(buckets[index][0], "call")}, ${buckets[index][1]} failed`));
  };
  const bars = buckets.map(([count, failed], index) => [bar(index, count, "good"), failed > 0 && bar(index, failed, "bad")]);
  return h("svg", { width, height, role: "img", "aria-label": "Calls and failures over time" }, bars);
}

/** A column is its title, what an item is sorted by, and its cell. The address keeps the order under `key`. */
function sortedTable(key, order, columns, items) {
  const [isDown, chosen] = [order?.startsWith("-"), columns.find(([title]) => title === order?.replace(/^-/, ""))];
  const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b);
  const sorted = chosen ? items.toSorted((a, b) => compare(chosen[1](a), chosen[1](b)) * (isDown ? -1 : 1)) : items;
  const headers = columns.map((column) => {
    const [title, valueOf] = column;
    const goesDown = column === chosen ? !isDown : typeof valueOf(items[0]) !== "string";
    const mark = column === chosen && h("span", { role: "img", "aria-label": isDown ? "descending" : "ascending" }, isDown ? " ↓" : " ↑");
    return button([title, mark], () => go({ [key]: (goesDown ? "-" : "") + title }), { class: "link", id: `${key}-${title}` });
  });
  return table(headers, sorted.map((item) => columns.map(([, , cell]) => cell(item))));
}

const plainColumn = (title, valueOf) => [title, valueOf, (item) => clipped(valueOf(item))];
const timeColumn = (title, name) => [title, (item) => Date.parse(item[name]) || 0, (item) => (item[name] ? moment(item[name]) : "–")];

const toolColumns = (labelOf, narrowTo) => [
  plainColumn("Connection", (tool) => tool.conn_id),
  ["Tool", (tool) => tool.tool, (tool) => button(clipped(tool.tool), () => narrowTo(tool), { class: "link" })],
  ["Calls", (tool) => tool.calls, (tool) => tool.calls.toLocaleString()],
  ["Failures", (tool) => tool.failures, (tool) => (tool.failures ? button(counted(tool.failures), () => narrowTo(tool, "failed"), { class: "link" }) : "0")],
  ["Failed", (tool) => tool.failures / tool.calls, (tool) => `${((100 * tool.failures) / tool.calls).toFixed(tool.failures ? 1 : 0)}%`],
  ...["p50", "p95"].map((rank) => [rank, (tool) => tool[rank] ?? -1, (tool) => duration(tool[rank])]),
  ["Over time", (tool) => tool.chart.findLastIndex(([count]) => count), (tool) => chart(tool.chart, { width: 120, height: 24 }, labelOf)],
  ["Drift", (tool) => Number(tool.has_drifted), (tool) => (tool.has_drifted ? h("span", { class: "badge failed" }, "drifted") : "–")],
  [
    "Last error",
    (tool) => Date.parse(tool.last_error?.at) || 0,
    ({ last_error: error }) => (error ? [errorLink(error.page, error.message), h("small", { class: "muted" }, moment(error.at))] : "–"),
  ],
];

const notesOf = (watch) => [WATCH_STATES[watch.state][1], watch.error, ...watch.warnings].filter(Boolean);
const WATCH_COLUMNS = [
  ["Watch", (watch) => watch.name, (watch) => airflowLink(`/assets/${watch.asset_id}`, clipped(watch.name))],
  ["State", (watch) => watch.state, (watch) => h("span", { class: `badge ${WATCH_STATES[watch.state][0]}` }, watch.state)],
  plainColumn("Connection", (watch) => watch.conn_id ?? ""),
  plainColumn("Looks at", (watch) => watch.tool ?? (watch.event ? `the event ${watch.event}` : "a resource")),
  ["DAGs", (watch) => watch.dag_ids[0], (watch) => watch.dag_ids.map((id) => airflowLink(`/dags/${encodeURIComponent(id)}`, clipped(id)))],
  timeColumn("Last good look", "good_look_at"),
  timeColumn("Last change", "woken_at"),
  timeColumn("Baseline", "baseline_at"),
  ["Notes", (watch) => notesOf(watch).join(), (watch) => notesOf(watch).map(note)],
];

function overview(health, { hours, search = "", sort, watch_sort }, narrowTo) {
  const has = (...names) => names.some((name) => name?.toLowerCase().includes(search.trim().toLowerCase()));
  const tools = health.tools.filter((tool) => has(tool.conn_id, tool.tool));
  const watches = health.watches.filter((watch) => has(watch.name, watch.conn_id, watch.tool, watch.event, ...watch.dag_ids));
  const buckets = tools[0]?.chart.map((_, index) => [0, 1].map((kind) => sum(tools.map((tool) => tool.chart[index][kind]))));
  const labelOf = (index) => `From ${timeText(Date.parse(health.since) + (index * (hours || 24) * 3600e3) / buckets.length)}`;
  const [calls, failures] = ["calls", "failures"].map((name) => sum(tools.map((tool) => tool[name])));
  return [
    health.unreadable > 0 && failure(`${plural(health.unreadable, "record")} cannot be read. See the recent calls; no figure counts them.`),
    health.unrecorded > 0 && failure(`${plural(health.unrecorded, "task")} ended without a record. See the recent calls; no figure counts their last try.`),
    tools.length
      ? [
          h("div", { class: "bar totals" }, chart(buckets, { width: 288, height: 40 }, labelOf), h("span", {}, `${plural(calls, "call")}, `, counted(failures), " failed")),
          sortedTable("sort", sort, toolColumns(labelOf, narrowTo), tools),
        ]
      : search
        ? notice("No tool or connection has that name", "Recent calls are also searched by their DAG and task.")
        : notice("No MCP calls in this period", "Calls appear here once a task such as MCPToolOperator has run in a DAG that you may read."),
    watches.length > 0 && section("Watches", sortedTable("watch_sort", watch_sort, WATCH_COLUMNS, watches)),
  ];
}

const callRow = (call) => [
  badge(call.status),
  call.started_at ? moment(call.started_at) : "–",
  airflowLink(call.page, clipped(`${call.dag_id} › ${call.task_id}${call.map_index < 0 ? "" : ` [${call.map_index}]`}`)),
  clipped(call.conn_id),
  [clipped(call.tool), !["tool", ""].includes(call.kind) && h("small", { class: "muted" }, call.kind)],
  [call.calls.toLocaleString(), call.failures > 0 && h("small", { class: "bad" }, `${call.failures.toLocaleString()}\u00a0failed`)],
  duration(call.duration),
  call.error ? errorLink(call.page, call.error.message) : "",
];

export async function healthView() {
  const [tools, calls, remarks, narrowed, pager] = [h("div"), h("div"), h("div"), h("span"), h("div", { class: "bar" })];
  const period = select("Period", PERIODS, (hours) => go({ hours, page: "" }));
  const otherPeriod = period.appendChild(h("option"));
  const statuses = select("Status", STATUSES, (status) => go({ status, page: "" }));
  const oninput = () => {
    clearTimeout(names.timer);
    names.timer = setTimeout(() => go({ search: names.value, page: "" }, { replace: true }), 250);
  };
  const names = h("input", { type: "search", placeholder: "Part of a name", "aria-label": "Search", oninput });
  const recent = section("Recent calls", h("div", { class: "bar" }, statuses, narrowed), calls, pager);
  // What was last asked of the server, so that sorting asks nothing.
  let asked = {};

  function narrowTo({ conn_id, tool }, status = "") {
    go({ conn_id, tool, status, page: "" });
    recent.scrollIntoView();
  }

  async function drawCalls(query) {
    const [found, page] = [await load("calls", query), Number(query.page)];
    const turn = (label, to, disabled) => button(label, () => go({ page: to }), { disabled });
    fill(pager, turn("Newer", page - 1, !page), h("span", { class: "muted" }, `Page ${page + 1}`), turn("Older", page + 1, !found.has_more));
    if (page && !found.calls.length) return notice("There is no such page", button("Show the newest calls", () => go({ page: "" })));
    return found.calls.length
      ? table(["Status", "Started", "Task", "Connection", "Tool", "Calls", "Duration", "Error"], found.calls.map(callRow))
      : notice("No calls match", "Choose a longer period, or clear a filter.");
  }

  function draw(address) {
    const { state, ignored } = checked(address, IN_ADDRESS);
    fill(remarks, ignored.map(([name, value]) => h("p", { class: "muted", role: "status" }, `The address has ${name}=${value}, which is not valid and is ignored.`)));
    const { hours = "", search = "", conn_id = "", tool = "", status = "", page = 0 } = state;
    const isOffered = PERIODS.some(([value]) => String(value) === hours);
    Object.assign(otherPeriod, { value: hours, text: isOffered ? "" : `Last ${plural(Number(hours), "hour")}`, hidden: isOffered });
    [period.value, statuses.value] = [hours, status];
    if (document.activeElement !== names || !document.hasFocus()) names.value = search;
    fill(narrowed, (tool || conn_id) && button(`${tool || "Any tool"} on ${conn_id || "any connection"} ✕`, () => go({ conn_id: "", tool: "", page: "" }), { title: "Show all tools" }));
    const query = { hours: hours || 24, search, conn_id, tool, status, page };
    if (asked.hours !== query.hours) asked = { hours: query.hours, health: load("health", { hours: query.hours }) };
    const { health } = asked;
    show(tools, async () => overview(await health, state, narrowTo));
    if (asked.calls !== (asked.calls = JSON.stringify(query))) show(calls, () => drawCalls(query));
  }

  follow(draw);
  const refresh = button("Refresh", () => ((asked = {}), go({})));
  return [section("Servers and tools", h("div", { class: "bar" }, period, names, refresh), remarks, tools), recent];
}
