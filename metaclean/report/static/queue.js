// The study's queue. Each label is saved into its run at once.

import { byId, data, element, showError } from "./dom.js";
import { bindKeys } from "./keys.js";
import { clamp, counted, percent } from "./numbers.js";
import { cover, showComponent, showLabel } from "./panel.js";
import { post } from "./requests.js";
import { makeRow, revealRow, showRow } from "./rows.js";
import { unpackComponent, unpackScan } from "./unpack.js";
import { servedVoxel } from "./voxels.js";

const FETCHED_AHEAD = 3;
const { items } = data;
const marks = items.map(() => null);
const [done, undone] = [[], []]; // each step is [index, the mark to put back]
const fetched = new Map();
let selected = 0; // items.length past the end
let isReady = false; // whether the selected component is on show
let isSaving = false;

const ask = (action, { run, checksum }, request) =>
  post(action, { run, checksum, ...request }, { outlivesPage: action === "save" });
const rows = items.map(({ name, number, p }, index) =>
  makeRow(`item-${index}`, name, `IC ${number} · ${percent(p)} signal`, () => select(index)),
);

function fetchItem(index) {
  const item = items[index];
  const load = async () => {
    const packed = await ask("component", item, { number: item.number });
    const scan = await unpackScan(packed.scan);
    const voxelAt = (place) => servedVoxel(scan, place, item);
    return { ...(await unpackComponent(scan, packed.component)), ...item, title: `IC ${item.number}`, voxelAt };
  };
  if (!fetched.has(index)) fetched.set(index, load());
  return fetched.get(index);
}

function showLabels() {
  for (const [index, row] of rows.entries()) showRow(row, marks[index], items[index].predicted, index === selected);
  showLabel(marks[selected], items[selected]?.predicted);
  const settled = items.reduce((sum, item, index) => sum + (marks[index] ? item.weight : 0), 0);
  byId("tally").textContent =
    `${marks.filter(Boolean).length} of ${items.length} · ${percent(settled / (data.totalWeight || 1))} of the study's doubt`;
  byId("undo").disabled = !done.length;
}

function showEnd() {
  const text = items.length
    ? `${counted(marks.filter(Boolean).length, "label")} saved. Apply them, or adapt the model, from the table.`
    : "The model is sure of every component that has not been looked at.";
  const back = element("a", { className: "button onward", href: "./", textContent: "All runs" });
  cover(items.length ? "The end of the queue" : "Nothing is in doubt", element("p", { textContent: text }), back);
}

async function select(index) {
  [selected, isReady] = [index, false];
  showLabels();
  const item = items[index];
  Object.assign(byId("open-run"), {
    textContent: item?.name ?? "",
    href: item ? `run?run=${item.run}#component-${item.number}` : "./",
  });
  if (!item) return showEnd();
  revealRow(rows[index]);
  for (const other of fetched.keys()) if (Math.abs(other - index) > FETCHED_AHEAD) fetched.delete(other);
  delete byId("component").dataset.shown;
  const waiting = setTimeout(() => index === selected && cover("Reading the run…"), 200);
  try {
    const component = await fetchItem(index).finally(() => clearTimeout(waiting));
    if (index !== selected) return;
    showComponent(component);
    isReady = true;
  } catch (error) {
    fetched.delete(index);
    if (index === selected) cover("This component cannot be shown", `${error.message} Press → to go on.`);
  }
  for (let next = index + 1; index === selected && next < Math.min(index + 1 + FETCHED_AHEAD, items.length); next++) {
    await fetchItem(next).catch(() => fetched.delete(next));
  }
}

/** Save a mark, note in `history` how to put it back, and go to `then`. Returns whether it worked. */
async function saveMark([index, to], history, then) {
  isSaving = true;
  try {
    await ask("save", items[index], { changes: [{ number: items[index].number, from: marks[index], to }] });
    history.push([index, marks[index]]);
    marks[index] = to;
    byId("status").textContent = "Saved";
    select(then);
    return true;
  } catch (error) {
    showError(error);
    return false;
  } finally {
    isSaving = false;
  }
}

async function replay(from, to) {
  if (from.length && !isSaving && (await saveMark(from.at(-1), to, from.at(-1)[0]))) from.pop();
  showLabels();
}

bindKeys({
  move: (step) => isSaving || select(clamp(selected + step, 0, items.length)),
  label(word) {
    if (!isReady || isSaving) return;
    undone.length = 0;
    saveMark([selected, word ?? marks[selected] ?? items[selected].predicted], done, selected + 1);
  },
  undo: () => replay(done, undone),
  redo: () => replay(undone, done),
  save: () => {},
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
byId("list").append(...rows);
select(0);
