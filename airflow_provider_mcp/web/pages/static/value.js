// A JSON value as a tree that folds, or as a table.

import { button, copyButton, fill, h, plural, table } from "./dom.js";

const STEP = 200;
const LEFT_OUT = /^…\[cut\] [\d,]+ more$/;
const isContainer = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);
const isRow = (value) => isContainer(value) && !Array.isArray(value);
export const brief = (value) => h("code", {}, typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

export const facts = (entries) =>
  h("dl", {}, entries.filter(([, value]) => value != null).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, [value]))));

/** A shortened copy has one last member that says how many are left out. Returns the others, and that number. */
function membersOf(value) {
  const entries = isContainer(value) ? Object.entries(value) : [];
  const cut = entries.findLastIndex(([key, member], index) => (Array.isArray(value) ? index === entries.length - 1 : key === "…[cut]") && typeof member === "string" && LEFT_OUT.test(member));
  return cut < 0 ? [entries, 0] : [entries.toSpliced(cut, 1), Number(entries[cut][1].replace(/\D/g, ""))];
}

const leftOut = (count) => count > 0 && h("p", { class: "muted" }, `${count.toLocaleString()} more, not shown here`);

function tree(value, label, depth) {
  const name = label === null ? null : h("span", { class: "key" }, label, ": ");
  const [entries, missing] = membersOf(value);
  if (!entries.length && !missing) return h("div", {}, name, h("span", { class: value?.rawJSON ? "number" : typeof value }, JSON.stringify(value)));
  const size = Array.isArray(value) ? `[ ${plural(entries.length + missing, "item")} ]` : `{ ${plural(entries.length + missing, "field")} }`;
  const node = h("details", {}, h("summary", {}, name, h("span", { class: "muted" }, size)));
  const draw = (start) => {
    node.append(...entries.slice(start, start + STEP).map(([key, member]) => tree(member, key, depth + 1)));
    if (entries.length > start + STEP) node.append(button("Show more", ({ target }) => (target.remove(), draw(start + STEP))));
    else if (missing) node.append(leftOut(missing));
  };
  node.open = depth === 0 || (depth < 3 && entries.length <= 10);
  if (node.open) draw(0);
  else node.addEventListener("toggle", () => draw(0), { once: true });
  return node;
}

/** The list that a value is, or the only one that it holds. */
function rowsOf(value) {
  const lists = Array.isArray(value) ? [value] : isRow(value) ? Object.values(value).filter(Array.isArray) : [];
  return lists.length === 1 ? lists[0] : null;
}

export function valueView(value, what) {
  const [listed, missing] = membersOf(rowsOf(value));
  const rows = listed.slice(0, STEP).map(([, row]) => row);
  const columns = [...new Set(rows.filter(isRow).flatMap(Object.keys))];
  const body = h("div");
  const asJson = () => h("div", { class: "json", tabindex: 0 }, typeof value === "string" ? value : tree(value, null, 0));
  const asTable = () => [
    table(["#", ...columns], rows.map((row, index) => [index, ...columns.map((name, column) => brief(isRow(row) ? row[name] : column ? "" : row))])),
    leftOut(listed.length + missing - rows.length),
  ];
  const choose = (draw) => ({ target }) => {
    modes.forEach((mode) => mode.setAttribute("aria-pressed", mode === target));
    fill(body, draw());
  };
  const modes = columns.length
    ? [button("JSON", choose(asJson), { "aria-pressed": "true" }), button("Table", choose(asTable), { "aria-pressed": "false" })]
    : [];
  const copy = copyButton(`Copy ${what}`, JSON.stringify(value, null, 2));
  return h("div", { class: "value" }, h("div", { class: "bar" }, modes, copy), fill(body, asJson()));
}
