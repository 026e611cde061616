// A study's table: its order and filters, which stay as they were left.

import { byId, data, element } from "./dom.js";
import { watchJobs } from "./jobs.js";
import { counted } from "./numbers.js";
import { recall, remember } from "./storage.js";
import { drawHistogram, makeTableRow, stateClass } from "./table.js";

const STATES = ["failed", "stale", "in progress", "saved, not applied", "not reviewed", "pending", "applied"];
const FIRST_ROWS = 50; // drawn before the rest, so that a large study opens at once
const { rows, key } = data;
const headers = [...document.querySelectorAll("thead th")];
const titles = headers.slice(2).map((header) => header.textContent.trim());
const names = new Intl.Collator("en", { numeric: true });
const view = {
  column: 0,
  direction: 1,
  search: "",
  state: null,
  isFlagged: false,
  isWorth: false,
  scroll: 0,
  ...recall(`view:${key}`),
};
const isFlagged = (row) =>
  Boolean(row.outlying.length || row.warnings.length || ["failed", "stale"].includes(row.state));
let drawing = 0;

function compare(first, second) {
  if (view.isWorth) return first.rank - second.rank;
  if (view.column === 0) return view.direction * names.compare(first.name, second.name);
  const [a, b] = [first, second].map((row) =>
    view.column === 1 ? STATES.indexOf(row.state) : row.values[view.column - 2],
  );
  return (a === null) - (b === null) || view.direction * (a - b); // missing values go last either way
}

function isShown(row) {
  const text = `${row.name} ${row.state}`.toLowerCase();
  const isFound = view.search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
  return (
    isFound &&
    (!view.state || row.state === view.state) &&
    (!view.isFlagged || isFlagged(row)) &&
    (!view.isWorth || row.rank)
  );
}

function bodyOf(row) {
  row.body ??= makeTableRow(row, titles);
  row.body.classList.toggle("last", row.key === recall(`last:${key}`));
  return row.body;
}

function show(changes = {}) {
  remember(`view:${key}`, Object.assign(view, changes));
  const [shown, { scroll }] = [rows.filter(isShown).sort(compare), view];
  remember(
    `order:${key}`,
    shown.filter((row) => row.link).map((row) => row.key),
  );
  headers.forEach((header, column) => {
    if (column === view.column && !view.isWorth)
      header.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
    else header.removeAttribute("aria-sort");
  });
  for (const button of byId("states").children) button.setAttribute("aria-pressed", button.value === view.state);
  [byId("flagged").checked, byId("worth").checked] = [view.isFlagged, view.isWorth];
  byId("count").textContent =
    `${shown.length < rows.length ? `${shown.length} of ` : ""}${counted(rows.length, "run")}`;

  const nFirst = scroll ? shown.length : FIRST_ROWS;
  byId("runs").replaceChildren(byId("runs").tHead, ...shown.slice(0, nFirst).map(bodyOf));
  byId("scroll").scrollTop = scroll;
  clearTimeout(drawing);
  drawing = setTimeout(() => byId("runs").append(...shown.slice(nFirst).map(bodyOf)), 100);
}

for (const state of STATES) {
  const count = rows.filter((row) => row.state === state).length;
  const onclick = () => show({ state: view.state === state ? null : state, scroll: 0 });
  const button = element(
    "button",
    { className: stateClass(state), value: state, onclick },
    element("b", {}, `${count}`),
    ` ${state}`,
  );
  if (count || view.state === state) byId("states").append(button);
}
headers.forEach((header, column) => {
  const direction = () => (column === view.column ? -view.direction : column < 2 ? 1 : -1);
  header.onclick = () => show({ column, direction: direction(), isWorth: false, scroll: 0 });
  if (column >= 2) drawHistogram(header.querySelector("svg"), rows, column - 2);
});
byId("flagged-count").textContent = rows.filter(isFlagged).length;
byId("search").value = view.search;
byId("search").oninput = ({ target }) => show({ search: target.value, scroll: 0 });
byId("flagged").onchange = ({ target }) => show({ isFlagged: target.checked, scroll: 0 });
byId("worth").onchange = ({ target }) => show({ isWorth: target.checked, scroll: 0 });
byId("scroll").onscroll = ({ target }) => remember(`view:${key}`, Object.assign(view, { scroll: target.scrollTop }));
show();
if (data.isServed) watchJobs();
