// The run's page: its list of components, the one on show, and the keys.

const { components } = data;
const view = { z: Number(byId("z").value), cam: byId("cam").checked, cursor: null };
const tiles = {};
let listed = []; // indices of the components in the list, in its order
let selected = 0;
let shown = null; // the selected component once it is unpacked

const isCorrected = (index) => labels.words[index] !== components[index].predicted;
const ORDERS = {
  doubt: (component) => -component.doubt,
  number: (component) => component.number,
  p: (component) => -component.p,
  variance: (component) => -component.variance,
};
const FILTERS = {
  all: () => true,
  kept: (index) => labels.words[index] !== "noise",
  removed: (index) => labels.words[index] === "noise",
  doubtful: (index) => components[index].isDoubtful,
  corrected: isCorrected,
};

const thumbnails = new IntersectionObserver((entries) => {
  entries.filter((entry) => entry.isIntersecting).forEach(async ({ target }) => {
    thumbnails.unobserve(target);
    const component = components[rows.indexOf(target)];
    drawThumbnail(target.querySelector("canvas"), { ...component, map: await unpackMap(component) });
  });
}, { root: byId("list"), rootMargin: "200px" });

const rows = components.map((component, index) => {
  const row = byId("row").content.firstElementChild.cloneNode(true);
  row.id = `ic-${component.number}`;
  row.querySelector("b").textContent = `IC ${component.number}`;
  row.querySelector("small").textContent = `${percent(component.p)} signal`;
  row.onclick = () => select(index);
  return row;
});

function arrangeList() {
  const key = ORDERS[byId("order").value];
  listed = [...components.keys()].filter(FILTERS[byId("filter").value]);
  listed.sort((a, b) => key(components[a]) - key(components[b]));
  byId("list").replaceChildren(...listed.map((index) => rows[index]));
  listed.forEach((index) => thumbnails.observe(rows[index]));
  return select(listed[0] ?? selected);
}

function showLabels() {
  rows.forEach((row, index) => {
    row.className = row.querySelector(".chip").textContent = labels.words[index];
    row.classList.toggle("corrected", isCorrected(index));
    row.classList.toggle("checked", labels.isChecked(index));
    row.setAttribute("aria-selected", index === selected);
  });
  for (const button of document.querySelectorAll("[data-label]")) {
    button.setAttribute("aria-pressed", button.dataset.label === labels.words[selected]);
  }
  const count = (name) => `${[...components.keys()].filter(FILTERS[name]).length} ${name}`;
  byId("tally").textContent = ["kept", "removed", "corrected"].map(count).join(" · ");
  byId("undo").disabled = !labels.canUndo;
  showSaveState();
}

function showOpinion({ number, p, votes, predicted, variance, joltR, mapCam }) {
  byId("title").textContent = `IC ${number}`;
  byId("traits").textContent = [
    `The model says ${predicted}`,
    variance !== null && `${(100 * variance).toFixed(1)}% of the variance`,
    joltR !== null && `its steps follow ${data.fd ? "head motion" : "DVARS"} at r = ${signed(joltR, 2)}`,
  ].filter(Boolean).join(" · ");
  byId("cam-note").textContent = mapCam ? "Grad-CAM" : "No Grad-CAM here: metaclean report --gradcam all";
  byId("votes").querySelectorAll(".gauge").forEach((gauge, i) => {
    const chance = [p, ...votes][i];
    gauge.className = `gauge ${chance > 0.5 ? "signal" : i || chance < data.threshold ? "noise" : "unknown"}`;
    gauge.firstChild.style.width = gauge.nextSibling.textContent = percent(chance);
  });
}

function drawCursor() {
  tiles.ortho = drawOrthogonal(byId("ortho"), shown, view);
  const z = valueAt(shown.map, view.cursor);
  const value = z ? `z = ${signed(z, 1)}` : `|z| < ${data.anatomy.lowestZ}`;
  const place = worldMm(view.cursor).map((mm) => signed(mm, 0)).join(", ");
  byId("cursor").textContent = `${view.cursor === shown.peak ? "Peak " : ""}${value} at ${place} mm`;
}

function drawComponent() {
  if (!shown) return;
  byId("z-value").textContent = view.z.toFixed(2);
  tiles.axial = drawMontage(byId("axial"), shown, view);
  drawCursor();
  const plots = { scale: drawColourScale, course: drawCourse, wavelet: drawWavelet, spectrum: drawSpectrum };
  for (const [id, draw] of Object.entries(plots)) draw(byId(id), shown, view);
}

async function select(index) {
  selected = index;
  showLabels();
  showOpinion(components[index]);
  const [list, row] = [byId("list"), rows[index]];
  list.setAttribute("aria-activedescendant", row.id);
  list.scrollTop = clamp(list.scrollTop, row.offsetTop + 2 * row.offsetHeight - list.clientHeight, row.offsetTop);

  const unpacked = await unpackComponent(components[index]);
  if (index !== selected) return; // a later key has overtaken this one
  shown = unpacked;
  view.cursor = shown.peak;
  drawComponent();
  byId("component").dataset.shown = shown.number;
}

function move(step) {
  select(listed[clamp(listed.indexOf(selected) + step, 0, listed.length - 1)] ?? selected);
}

function relabel(word, step) {
  labels.set(selected, word);
  move(step);
}

function replay(index) {
  if (index !== null) select(index);
}

const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  arrowright: () => move(1),
  arrowleft: () => move(-1),
  s: () => relabel("signal", 1),
  n: () => relabel("noise", 1),
  u: () => relabel("unknown", 1),
  z: (event) => replay(event.shiftKey ? labels.redo() : labels.undo()),
  y: () => replay(labels.redo()),
  g: () => byId("cam").click(),
};
const LIST_KEYS = { arrowdown: KEYS.j, arrowup: KEYS.k };
const REPEATING_KEYS = /^([jkzy]|arrow.*)$/;

function onKey(event) {
  const [key, withControl] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey];
  if (event.altKey || document.querySelector("dialog[open]")) return;
  if (key.startsWith("arrow") && event.target.matches("select, [type=range]")) return;
  const command = withControl ? { s: save }[key] : { "?": byId("help").onclick }[key];
  const edit = withControl && !/^[zy]$/.test(key) ? null : KEYS[key] ?? (event.target === byId("list") && LIST_KEYS[key]);
  if (!command && !edit) return;
  event.preventDefault();
  if (event.repeat && !REPEATING_KEYS.test(key)) return;
  // Nobody should relabel a component that they cannot see, so the first key only brings it up.
  const isInView = Math.abs(byId("review").getBoundingClientRect().top) < innerHeight / 2;
  if (command) command();
  else if (isInView) edit(event);
  else byId("review").scrollIntoView();
}

for (const id of ["axial", "ortho"]) {
  byId(id).onpointerdown = byId(id).onpointermove = (event) => {
    const voxel = shown && event.buttons === 1 && voxelUnder(tiles[id], event.offsetX, event.offsetY);
    if (!voxel) return;
    view.cursor = voxel;
    drawCursor();
  };
}
for (const button of document.querySelectorAll("[data-label]")) button.onclick = () => relabel(button.dataset.label, 0);
byId("z").oninput = byId("cam").onchange = () => {
  Object.assign(view, { z: Number(byId("z").value), cam: byId("cam").checked });
  drawComponent();
};
byId("order").onchange = byId("filter").onchange = arrangeList;
byId("undo").onclick = () => replay(labels.undo());
byId("help").onclick = () => byId("help-dialog").showModal();
byId("votes").style.setProperty("--threshold", percent(data.threshold));
byId("votes").title = `The mark is the threshold: below ${percent(data.threshold)} the model removes a component`;
addEventListener("keydown", onKey);

const carpets = await Promise.all((data.carpets ?? []).map(unpack));
document.querySelectorAll(".carpets figure").forEach((figure, when) => {
  new ResizeObserver(() => {
    drawTraces(figure.querySelector(".traces"), when);
    drawCarpet(figure.querySelector(".carpet"), carpets[when]);
  }).observe(figure);
});
new ResizeObserver(drawComponent).observe(byId("component"));
await arrangeList();
