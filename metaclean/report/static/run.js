// A run's page: its list of components, and which one is on show.

import { showCarpets } from "./carpets.js";
import { byId, data, element } from "./dom.js";
import { keepDrafts } from "./drafts.js";
import { bindKeys } from "./keys.js";
import { Labels } from "./labels.js";
import { linkNeighbours } from "./neighbours.js";
import { clamp, percent } from "./numbers.js";
import { cover, showComponent, showLabel } from "./panel.js";
import { makeRow, revealRow, showRow } from "./rows.js";
import { download, loadFile, save, saveAndApply, showSaveState } from "./saving.js";
import { drawThumbnail } from "./slices.js";
import { recall, remember } from "./storage.js";
import { unpackComponent, unpackMap, unpackScan } from "./unpack.js";
import { servedVoxel, storedVoxel } from "./voxels.js";

const { components, checksum, server, threshold } = data;
const scan = await unpackScan(data);
const labels = new Labels(
  data.marks,
  components.map((component) => component.predicted),
);
let listed = []; // indices of the components in the list, in its order
let selected = null; // null past the end of the list

const ORDERS = {
  doubt: (component) => -component.doubt,
  number: (component) => component.number,
  p: (component) => -component.p,
  variance: (component) => -component.variance,
};
const wordOf = (index) => labels.marks[index] ?? components[index].predicted;
const FILTERS = {
  all: () => true,
  kept: (index) => wordOf(index) !== "noise",
  removed: (index) => wordOf(index) === "noise",
  doubtful: (index) => components[index].isDoubtful,
  unseen: (index) => !labels.marks[index],
  corrected: (index) => wordOf(index) !== components[index].predicted,
};
const matching = (filter) => [...components.keys()].filter(FILTERS[filter]);

const rows = components.map(({ number, p }, index) =>
  makeRow(`ic-${number}`, `IC ${number}`, `${percent(p)} signal`, () => select(index)),
);
const thumbnails = new IntersectionObserver(
  async (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      thumbnails.unobserve(target);
      const component = components[rows.indexOf(target)];
      drawThumbnail(target.querySelector("canvas"), { ...component, scan, map: await unpackMap(scan, component) });
    }
  },
  { root: byId("list"), rootMargin: "200px" },
);

function arrangeList(wanted) {
  const key = ORDERS[byId("order").value];
  listed = matching(byId("filter").value).sort((a, b) => key(components[a]) - key(components[b]));
  byId("list").replaceChildren(...listed.map((index) => rows[index]));
  for (const index of listed) thumbnails.observe(rows[index]);
  return select(listed.includes(wanted) ? wanted : (listed[0] ?? null));
}

function showLabels() {
  for (const [index, row] of rows.entries())
    showRow(row, labels.marks[index], components[index].predicted, index === selected);
  showLabel(labels.marks[selected], components[selected]?.predicted);
  const counts = ["removed", "corrected"].map((name) => `${matching(name).length} ${name}`);
  byId("tally").textContent = [`${labels.marks.filter(Boolean).length} looked at`, ...counts].join(" · ");
  byId("undo").disabled = !labels.canUndo;
  showSaveState(labels);
}

function showEnd() {
  if (!listed.length) return cover("No such components", "Choose another filter.");
  const onward = byId("next-run") ?? byId("apply") ?? byId("save") ?? byId("download");
  const button = element("button", {
    className: "primary onward",
    textContent: onward.textContent,
    onclick: () => onward.click(),
  });
  cover(
    "The end of this list",
    element("p", { textContent: `${byId("tally").textContent}. Press ← to go back.` }),
    button,
  );
}

async function select(index) {
  selected = index;
  showLabels();
  remember(`place:${checksum}`, { selected, order: byId("order").value, filter: byId("filter").value });
  if (index === null) return showEnd();
  revealRow(rows[index]);
  const component = await unpackComponent(scan, components[index]);
  const voxelAt = (place) =>
    server ? servedVoxel(scan, place, { run: server.run, checksum }) : storedVoxel(scan, place);
  // A later key may have overtaken this one.
  if (index === selected) showComponent({ ...component, title: `IC ${component.number}`, threshold, voxelAt });
}

const placeInList = () => (selected === null ? listed.length : listed.indexOf(selected));
const revisit = (index) => index === null || select(index);

keepDrafts(labels, showLabels);
labels.addEventListener("change", showLabels);
if (server?.given && String(server.given) !== String(labels.loaded)) labels.load(server.given);
if (server?.study) linkNeighbours(labels);
bindKeys({
  move: (step) =>
    (selected === null && step > 0) || select(listed[clamp(placeInList() + step, 0, listed.length - 1)] ?? null),
  label(word, step) {
    if (selected === null) return;
    labels.set(selected, word ?? wordOf(selected));
    if (step) select(listed[placeInList() + step] ?? null);
  },
  undo: () => revisit(labels.undo()),
  redo: () => revisit(labels.redo()),
  save: () => (server ? save : download)(labels),
});
byId("order").onchange = byId("filter").onchange = () => arrangeList();
byId("download").onclick = () => download(labels);
byId("save")?.addEventListener("click", () => save(labels));
byId("apply")?.addEventListener("click", () => saveAndApply(labels));
byId("load").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  if (target.files.length) await loadFile(labels, target.files[0]);
  target.value = "";
};
// A page that Back brings out of the browser's cache would show labels that may have changed.
addEventListener("pageshow", (event) => event.persisted && location.reload());

const [place, linked] = [recall(`place:${checksum}`), location.hash.match(/^#component-(\d+)$/)];
for (const id of linked ? [] : ["order", "filter"]) {
  if ([...byId(id).options].some((option) => option.value === place?.[id])) byId(id).value = place[id];
}
await showCarpets(scan);
await arrangeList(linked ? linked[1] - 1 : place?.selected);
if (linked) {
  byId("review").scrollIntoView();
  history.replaceState(null, "", location.search);
}
