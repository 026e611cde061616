// The rows of a study's table, and a histogram over each column.

import { element } from "./dom.js";
import { largest, smallest } from "./numbers.js";

const BINS = 12;

export const stateClass = (state) => state.split(/[ ,]/)[0];

export function makeTableRow({ key, name, link, state, cause, texts, values, outlying, warnings }, titles) {
  // Long names break after their entities.
  const parts = name.split(/(?<=[_/])/).flatMap((part) => [part, element("wbr")]);
  const figures = texts.map((textContent, column) => {
    const className = outlying.includes(column) ? "outlier" : values[column] === null ? "missing" : "";
    return element("td", { textContent, className });
  });
  const outliers = outlying.length && `An outlier in ${outlying.map((column) => titles[column]).join(", ")}.`;
  const flags = [cause && `${cause.replace(/\.$/, "")}.`, outliers, ...warnings].filter(Boolean);
  const line = element(
    "tr",
    {},
    element("th", { scope: "row" }, link ? element("a", { href: link }, ...parts) : element("span", {}, ...parts)),
    element("td", { className: "state" }, element("span", { className: stateClass(state), textContent: state })),
    ...figures,
  );
  const notes =
    flags.length &&
    element(
      "tr",
      { className: "flags" },
      element("td", { colSpan: texts.length + 2 }, ...flags.map((text) => element("span", {}, text))),
    );
  return element("tbody", { id: `run-${key}` }, line, notes);
}

export function drawHistogram(svg, rows, column) {
  const known = rows.filter((row) => row.values[column] !== null);
  const values = known.map((row) => row.values[column]);
  const [low, high] = [smallest(values), largest(values)];
  const bins = Array.from({ length: BINS }, () => []);
  for (const [i, row] of known.entries())
    bins[Math.round(((BINS - 1) * (values[i] - low)) / (high - low || 1))].push(row);
  const tallest = largest(bins.map((bin) => bin.length));
  bins.forEach((bin, i) => {
    if (!bin.length) return;
    const height = Math.max(2, (20 * bin.length) / tallest);
    const bar = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    bar.setAttribute("d", `M${5 * i} 20h4v-${height}h-4z`);
    bar.classList.toggle(
      "outlier",
      bin.some((row) => row.outlying.includes(column)),
    );
  });
}
