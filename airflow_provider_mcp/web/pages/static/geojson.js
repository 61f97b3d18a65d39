// A FeatureCollection drawn to fit its frame.

import { h, plural } from "./dom.js";

const [WIDTH, HEIGHT, MARGIN] = [360, 130, 10];

/** A geometry's shapes, each with its lists of positions: one for a point or a line, and a polygon's rings. */
function shapesOf(geometry) {
  if (!geometry) return [];
  if (geometry.type === "GeometryCollection") return geometry.geometries.flatMap(shapesOf);
  const { type, coordinates } = geometry;
  const kind = type.replace("Multi", "");
  const linesOf = { Point: (point) => [[point]], LineString: (line) => [line], Polygon: (rings) => rings }[kind];
  return (kind === type ? [coordinates] : coordinates).map((part) => ({ kind, lines: linesOf(part) }));
}

function draw(collection) {
  const shapes = collection.features.flatMap((feature) => shapesOf(feature.geometry));
  const points = shapes.flatMap((shape) => shape.lines.flat());
  const range = (axis) => [Math.min, Math.max].map((pick) => points.reduce((end, point) => pick(end, point[axis]), points[0]?.[axis]));
  const [[west, east], [south, north]] = [range(0), range(1)];
  const squeeze = Math.abs(Math.cos(((south + north) * Math.PI) / 360));
  const scale = Math.min((WIDTH - 2 * MARGIN) / ((east - west) * squeeze || 1e-9), (HEIGHT - 2 * MARGIN) / (north - south || 1e-9));
  const place = ([x, y]) => [WIDTH / 2 + (x - (west + east) / 2) * squeeze * scale, HEIGHT / 2 - (y - (south + north) / 2) * scale];
  const drawn = shapes.slice(0, 5000).map(({ kind, lines }) => {
    const [cx, cy] = place(lines[0][0]);
    const d = lines.map((line) => `M${line.map(place).join("L")}`).join("");
    return kind === "Point" ? h("circle", { cx, cy, r: 3.5 }) : h("path", { d, class: kind === "Polygon" && "area" });
  });
  const label = `Preview of ${plural(collection.features.length, "feature")}`;
  return h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: "map", role: "img", "aria-label": label }, drawn);
}

export function preview(text) {
  try {
    return text.trim() && draw(JSON.parse(text));
  } catch {
    return h("p", { class: "bad" }, "This is not a GeoJSON FeatureCollection.");
  }
}
