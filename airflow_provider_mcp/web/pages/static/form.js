// A tool's arguments as controls. Each control holds text, and a default is sent only while its control shows it.

import { fill, h, parseJson } from "./dom.js";
import { preview } from "./geojson.js";

function controlFor(schema) {
  const types = [schema.type ?? []].flat().filter((type) => type !== "null");
  const type = types.length === 1 ? types[0] : null;
  const choices = schema.enum ?? (type === "boolean" ? [true, false] : null);
  const asJson = { write: JSON.stringify, read: parseJson };
  if (choices) {
    const options = choices.map((choice) => h("option", { value: JSON.stringify(choice) }, typeof choice === "string" ? choice : JSON.stringify(choice)));
    return { input: h("select", {}, schema.default == null && h("option", { value: "" }, "(not set)"), options), ...asJson };
  }
  if (type === "integer" || type === "number") {
    const bounds = { min: JSON.stringify(schema.minimum), max: JSON.stringify(schema.maximum), step: "any" };
    const read = (text) => (/^-?\d+$/.test(text) ? parseJson(String(BigInt(text))) : Number(text));
    return { input: h("input", { type: "number", ...bounds }), write: JSON.stringify, read };
  }
  if (type !== "string") return { input: h("textarea", { rows: 3, class: "code", placeholder: "JSON" }), ...asJson };
  const isLong = schema.format === "multiline" || schema.contentMediaType || /[\r\n]/.test(schema.default);
  const kind = { date: "date", password: "password" }[schema.format] ?? "text";
  const placeholder = { "date-time": "2026-01-31T09:30:00Z", time: "09:30:00" }[schema.format];
  const input = isLong ? h("textarea", { rows: 3, class: "code" }) : h("input", { type: kind, placeholder });
  // A run holds its GeoJSON as an object.
  return { input, write: (value) => (typeof value === "string" ? value : JSON.stringify(value)), read: String };
}

/** What an emptied control sends in place of its default. Undefined means that it has to be filled. */
function emptyValue(schema) {
  const types = [schema.type ?? "null"].flat();
  if (types.includes("null")) return null;
  const isFreeText = types.includes("string") && !schema.contentMediaType && ["multiline", "password", undefined].includes(schema.format);
  return isFreeText ? "" : undefined;
}

function geojsonParts(name, input) {
  const map = h("div");
  input.addEventListener("input", () => fill(map, preview(input.value)));
  const onchange = async ({ target }) => {
    if (target.files[0]) put(input, await target.files[0].text());
    target.value = "";
  };
  return [h("input", { type: "file", accept: ".geojson,.json", "aria-label": `Upload ${name}`, onchange }), map];
}

function put(input, text) {
  input.value = text;
  input.dispatchEvent(new Event("input"));
}

function refuse(input, why) {
  input.setCustomValidity(why);
  input.reportValidity();
  return null;
}

export function argumentForm({ fields, required }) {
  const controls = fields.map(([name, schema], index) => {
    const { input, write, read } = controlFor(schema);
    const isRequired = required.includes(name);
    Object.assign(input, { id: `argument-${index}`, required: isRequired });
    input.addEventListener("input", () => input.setCustomValidity(""));
    const node = h(
      "div",
      { class: "field" },
      h("label", { for: input.id }, schema.title ?? name, isRequired && h("span", { class: "bad" }, " *")),
      schema.description && h("small", { class: "muted" }, schema.description),
      input,
      schema.contentMediaType === "application/geo+json" && geojsonParts(name, input),
    );
    // A control may change the text that it is given, such as its line ends. Unedited, it stands for the default.
    input.value = schema.default == null ? "" : write(schema.default);
    const initial = input.value;
    const readText = (text) => (text === initial ? schema.default : text === "" ? emptyValue(schema) : read(text));
    return { name, input, node, initial, write, read: readText };
  });

  const form = {
    nodes: controls.map(({ node }) => node),
    texts: () => controls.map(({ input }) => input.value),
    restore: (texts) => controls.forEach(({ input }, index) => put(input, texts[index])),
    reset: () => form.restore(controls.map(({ initial }) => initial)),
    textsOf: (conf) => controls.map(({ name, write }) => (conf[name] == null ? "" : write(conf[name]))),
    /** Returns null after it has pointed at a control that cannot be read. */
    arguments() {
      const given = [];
      for (const { name, input, read } of controls.filter(({ input, initial }) => input.value || initial)) {
        let value;
        try {
          value = read(input.value);
        } catch {
          return refuse(input, 'This must be JSON, such as [1, 2] or "text".');
        }
        if (value === undefined) return refuse(input, "This cannot be empty. Reset brings its default back.");
        given.push([name, value]);
      }
      return Object.fromEntries(given);
    },
  };
  form.reset();
  return form;
}
