// Text only ever reaches the page as text nodes, through h().

import { fitted } from "./fitting.js";

const SVG_TAGS = new Set(["svg", "rect", "path", "circle", "title"]);
const ICONS = { works: "✓", fails: "✕", "needs a sign-in": "!", success: "✓", failed: "✕", waiting: "…", running: "…", "told to stop": "⊘", declined: "⊘", "partly failed": "!" };
const TONES = { works: "success", fails: "failed", "not checked": "cancelled", success: "success", failed: "failed", unreadable: "failed", "told to stop": "cancelled", withdrawn: "cancelled", skipped: "cancelled" };

export function h(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

export const button = (label, onclick, more = {}) => h("button", { type: "button", onclick, ...more }, label);
export const section = (title, ...body) => h("section", {}, h("h2", {}, title), body);
export const notice = (title, text) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, text));
export const failure = (...body) => h("div", { class: "error", role: "alert" }, body);
export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export const badge = (status) =>
  h("span", { class: `badge ${TONES[status] ?? ""}` }, h("span", { "aria-hidden": "true" }, ICONS[status], " "), status);

/** In the zone that the person has chosen in Airflow. */
export function timeText(time) {
  const timeZone = JSON.parse(localStorage.getItem("timezone")) ?? undefined;
  const parts = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  return new Date(time).toLocaleString("sv", { ...parts, timeZone, timeZoneName: "shortOffset" }).replace(/GMT(\+0$)?/, "UTC");
}

export const moment = (iso) => h("time", { datetime: iso, title: iso }, timeText(iso));
addEventListener("storage", () => document.querySelectorAll("time").forEach((node) => fill(node, timeText(node.dateTime))));

/** An integer that a number cannot hold keeps its digits, also through JSON.stringify. */
export const parseJson = (text) =>
  JSON.parse(text, (_, value, context) => (/^-?\d{16,}$/.test(context?.source) ? JSON.rawJSON(context.source) : value));

export function table(headers, rows) {
  const head = h("thead", {}, h("tr", {}, headers.map((name) => h("th", { scope: "col" }, name))));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, [cell]))));
  return fitted(h("div", { class: "scroll", tabindex: 0 }, h("table", {}, head, h("tbody", {}, body))));
}

export function select(label, options, onchange) {
  const choices = options.map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": label, onchange: (event) => onchange(event.target.value) }, choices);
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return `${Math.round(seconds * 1000)}\u00a0ms`;
  return seconds < 120 ? `${seconds.toFixed(1)}\u00a0s` : `${Math.round(seconds / 60)}\u00a0min`;
}

export function copyButton(label, text) {
  return button(label, ({ target }) => {
    // navigator.clipboard is missing where Airflow is served over plain HTTP.
    const carrier = document.body.appendChild(h("textarea", { class: "unseen" }, text));
    carrier.select();
    document.execCommand("copy");
    carrier.remove();
    target.focus();
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = label), 1500);
  });
}

/** The frame's sandbox keeps it from steering its parent, so a link of the parent does. */
export const leaveFor = (href) => Object.assign(parent.document.createElement("a"), { href }).click();

export function airflowLink(path, ...label) {
  const href = new URL(`../..${path}`, location.href).href;
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    leaveFor(href);
  };
  return h("a", { href, onclick }, label);
}

export const load = (route, query = {}, method = "GET") => fetch(`api/${route}?${new URLSearchParams(query)}`, { method }).then(answerIn);

/** From Airflow's own REST API. */
export const loadFromAirflow = (path) => fetch(`../../api/v2${path}`).then(answerIn);

export function post(route, fields) {
  const headers = { "content-type": "application/json", "x-mcp-page": "1" };
  return fetch(`api/${route}`, { method: "POST", headers, body: JSON.stringify(fields) }).then(answerIn);
}

async function answerIn(reply) {
  if (reply.status === 401) throw new Error("Your login has expired. Reload the page.");
  if (!reply.ok) {
    const { detail } = await reply.json().catch(() => ({}));
    throw new Error(typeof detail === "string" ? detail : `Airflow answered ${reply.status}.`);
  }
  return parseJson(await reply.text());
}

/** Fills the node with what draw() gives, or with its error. Of overlapping loads the last one counts. */
export async function show(node, draw) {
  const turn = (node.turn = Symbol());
  if (!node.firstChild) fill(node, h("p", { class: "muted" }, "Loading…"));
  const content = await draw().catch((error) => failure(error.message));
  if (node.turn !== turn) return;
  const { id } = document.activeElement;
  fill(node, content);
  if (id && document.hasFocus()) document.getElementById(id)?.focus({ preventScroll: true });
}
