// The component on show: its maps, plots, and what the model and the person say of it.

import { byId } from "./dom.js";
import { percent, signed } from "./numbers.js";
import { drawCourse, drawSpectrum, drawVoxel, drawWavelet } from "./plots.js";
import { drawViewer, nextPlane, showMap, stepSlice, view, viewer, zoom } from "./viewer.js";

let shown = null;
let voxel = null; // its series, once they have come
let isFetching = false;

const showsVoxel = () => byId("show-voxel").getAttribute("aria-pressed") === "true";

function drawPlots() {
  if (!shown) return;
  drawCourse(byId("course"), shown, view);
  drawSpectrum(byId("spectrum"), shown);
  if (showsVoxel()) drawVoxel(byId("lower"), shown.scan, voxel ?? { series: [], note: "Reading the images…" });
  else drawWavelet(byId("lower"), shown, view);
  byId("lower").setAttribute("aria-label", showsVoxel() ? (voxel?.note ?? "") : "Wavelet image");
}

/** One request at a time; the last place wins. */
async function fetchVoxel() {
  if (!shown || !showsVoxel() || isFetching) return;
  const [component, place] = [shown, view.cursor];
  isFetching = true;
  const found = await component.voxelAt(place).catch((error) => ({ series: [], note: error.message }));
  isFetching = false;
  if (component !== shown || place !== view.cursor) return fetchVoxel();
  voxel = found;
  drawPlots();
}

function toggleVoxel(isOn = !showsVoxel()) {
  if (isOn !== showsVoxel()) voxel = null;
  byId("show-voxel").setAttribute("aria-pressed", isOn);
  drawPlots();
  fetchVoxel();
}

function showOpinion({
  title,
  p,
  votes = [],
  predicted,
  followsTask,
  variance,
  removed,
  joltR,
  mapCam,
  threshold,
  scan,
}) {
  byId("title").textContent = title;
  byId("traits").textContent = [
    followsTask ? "Kept, as it follows the task" : `The model says ${predicted}`,
    variance !== null && `${percent(variance, 1)} of the variance`,
    removed > 0 && removed < 1 && `removed in part (${percent(removed)})`,
    joltR !== null && `r = ${signed(joltR, 2)} with ${scan.fd ? "head motion" : "DVARS"}`,
  ]
    .filter(Boolean)
    .join(" · ");
  byId("cam").parentElement.hidden = !votes.length;
  byId("cam").parentElement.title = mapCam ? "" : "metaclean report --gradcam all explains every component";
  byId("cam-note").textContent = mapCam ? "Grad-CAM" : "No Grad-CAM";
  byId("votes").style.setProperty("--threshold", percent(threshold));
  byId("votes").title = `The mark is the threshold: below ${percent(threshold)} the model calls a component noise`;
  byId("votes")
    .querySelectorAll(".gauge")
    .forEach((gauge, i) => {
      const chance = [p, ...votes][i] ?? null;
      gauge.className = `gauge ${chance > 0.5 ? "signal" : i || chance < threshold ? "noise" : "unknown"}`;
      gauge.firstChild.style.width = gauge.nextSibling.textContent = percent(chance);
      for (const part of [gauge.previousSibling, gauge, gauge.nextSibling]) part.hidden = chance === null;
    });
}

/** `component` is unpacked, and has a `title`, a `threshold` and `voxelAt(place)`. */
export function showComponent(component) {
  [shown, voxel] = [component, null];
  byId("cover").hidden = true;
  showOpinion(component);
  showMap(component);
  drawPlots();
  fetchVoxel();
  byId("component").dataset.shown = component.number;
}

/** `mark` is the person's label, or null. */
export function showLabel(mark, predicted) {
  for (const button of document.querySelectorAll("[data-label]")) {
    button.setAttribute("aria-pressed", button.dataset.label === mark);
    button.classList.toggle("suggested", !mark && button.dataset.label === predicted);
  }
}

/** Hide the component behind a message, as at the end of a list. */
export function cover(title, ...below) {
  byId("cover-title").textContent = title;
  byId("cover-text").replaceChildren(...below);
  byId("cover").hidden = false;
  delete byId("component").dataset.shown;
}

export const VIEW_KEYS = {
  g: () => byId("cam").click(),
  i: () => byId("smooth").click(),
  p: nextPlane,
  v: () => toggleVoxel(),
  "+": () => zoom(1),
  "=": () => zoom(1),
  "-": () => zoom(-1),
  ".": () => stepSlice(1),
  ",": () => stepSlice(-1),
};

viewer.addEventListener("view", drawPlots);
viewer.addEventListener("cursor", ({ detail }) => (detail.isClick ? toggleVoxel(true) : fetchVoxel()));
byId("show-voxel").onclick = () => toggleVoxel();
new ResizeObserver(() => {
  drawViewer();
  drawPlots();
}).observe(byId("component"));
