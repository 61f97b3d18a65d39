// A FeatureCollection drawn to fit its frame.

import { h, plural } from "./dom.js";

const [WIDTH, HEIGHT, MARGIN] = [360, 130, 10];

/** The lists of positions in a geometry. A point is a list of one. */
function linesOf(geometry) {
  if (!geometry) return [];
  if (geometry.type === "GeometryCollection") return geometry.geometries.flatMap(linesOf);
  const { type, coordinates } = geometry;
  if (type.endsWith("Point")) return (type === "Point" ? [coordinates] : coordinates).map((point) => ({ points: [point] }));
  const lines = type === "LineString" ? [coordinates] : type === "MultiPolygon" ? coordinates.flat() : coordinates;
  return lines.map((points) => ({ points, isArea: type.endsWith("Polygon") }));
}

function draw(collection) {
  const lines = collection.features.flatMap((feature) => linesOf(feature.geometry));
  const points = lines.flatMap((line) => line.points);
  const range = (axis) => [Math.min, Math.max].map((pick) => points.reduce((end, point) => pick(end, point[axis]), points[0]?.[axis]));
  const [[west, east], [south, north]] = [range(0), range(1)];
  const squeeze = Math.abs(Math.cos(((south + north) * Math.PI) / 360));
  const scale = Math.min((WIDTH - 2 * MARGIN) / ((east - west) * squeeze || 1e-9), (HEIGHT - 2 * MARGIN) / (north - south || 1e-9));
  const place = ([x, y]) => [WIDTH / 2 + (x - (west + east) / 2) * squeeze * scale, HEIGHT / 2 - (y - (south + north) / 2) * scale];
  const shapes = lines.slice(0, 5000).map(({ points: line, isArea }) => {
    const [cx, cy] = place(line[0]);
    return line.length === 1 ? h("circle", { cx, cy, r: 3.5 }) : h("path", { d: `M${line.map(place).join("L")}`, class: isArea && "area" });
  });
  const label = `Preview of ${plural(collection.features.length, "feature")}`;
  return h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: "map", role: "img", "aria-label": label }, shapes);
}

export function preview(text) {
  try {
    return text.trim() && draw(JSON.parse(text));
  } catch {
    return h("p", { class: "bad" }, "This is not a GeoJSON FeatureCollection.");
  }
}
