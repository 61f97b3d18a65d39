// A tool's arguments as controls. Each control holds text, and an empty one is not sent.

import { fill, h, parseJson } from "./dom.js";
import { preview } from "./geojson.js";

function controlFor(schema) {
  const types = [schema.type ?? []].flat().filter((type) => type !== "null");
  const type = types.length === 1 ? types[0] : null;
  const choices = schema.enum ?? (type === "boolean" ? [true, false] : null);
  const asJson = { write: JSON.stringify, read: parseJson };
  if (choices) {
    const options = choices.map((choice) => h("option", { value: JSON.stringify(choice) }, typeof choice === "string" ? choice : JSON.stringify(choice)));
    return { input: h("select", {}, h("option", { value: "" }, "(default)"), options), ...asJson };
  }
  if (type === "integer" || type === "number") {
    const bounds = { min: JSON.stringify(schema.minimum), max: JSON.stringify(schema.maximum), step: "any" };
    const read = (text) => (/^-?\d+$/.test(text) ? parseJson(String(BigInt(text))) : Number(text));
    return { input: h("input", { type: "number", ...bounds }), write: JSON.stringify, read };
  }
  if (type !== "string") return { input: h("textarea", { rows: 3, class: "code", placeholder: "JSON" }), ...asJson };
  const isLong = schema.format === "multiline" || schema.contentMediaType || /[\r\n]/.test(schema.default);
  const kind = { date: "date", password: "password" }[schema.format] ?? "text";
  return { input: isLong ? h("textarea", { rows: 3, class: "code" }) : h("input", { type: kind }), write: String, read: String };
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
    return { name, input, node, initial, read: (text) => (text === initial ? schema.default : read(text)) };
  });

  const form = {
    nodes: controls.map(({ node }) => node),
    texts: () => controls.map(({ input }) => input.value),
    restore: (texts) => controls.forEach(({ input }, index) => put(input, texts[index])),
    reset: () => form.restore(controls.map(({ initial }) => initial)),
    /** Returns null after it has pointed at a control that cannot be read. */
    arguments() {
      const given = [];
      for (const { name, input, read } of controls.filter(({ input }) => input.value !== "")) {
        try {
          given.push([name, read(input.value)]);
        } catch {
          input.setCustomValidity('This must be JSON, such as [1, 2] or "text".');
          input.reportValidity();
          return null;
        }
      }
      return Object.fromEntries(given);
    },
  };
  form.reset();
  return form;
}
