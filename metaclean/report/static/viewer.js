// The slice viewer's state and controls. It sends "cursor" and "view" events as they change.

import { byId } from "./dom.js";
import { clamp, signed } from "./numbers.js";
import { drawColourScale, drawTiles, valueAt, worldMm } from "./slices.js";
import { recall, remember } from "./storage.js";
import { montageTiles, PLANES, sideTiles, tileUnder, voxelUnder } from "./tiles.js";

const ZOOMS = [1, 2, 3, 5, 8];
const WHEEL_PER_SLICE = 40;
const CANVASES = { montage: montageTiles, sides: sideTiles };

export const viewer = byId("viewer");
// The `centre` follows the cursor only between drags, so that the picture holds still under one.
export const view = { z: 3, cam: true, smooth: false, plane: "axial", ...recall("viewer"), zoom: 1 };
const tiles = {};
let shown = null;
let wheeled = 0;

export const placeOf = (anatomy, voxel) =>
  `${worldMm(anatomy, voxel)
    .map((mm) => signed(mm, 0))
    .join(", ")} mm`;

export function drawViewer() {
  if (!shown) return;
  const [{ anatomy }, axis] = [shown.scan, PLANES[view.plane].through];
  for (const [id, arrange] of Object.entries(CANVASES)) tiles[id] = drawTiles(byId(id), arrange, shown, view);
  drawColourScale(byId("scale"), shown, view);
  byId("montage").dataset.slices = tiles.montage.map((tile) => tile.slice + 1).join(" ");

  const z = valueAt(shown.map, view.cursor);
  const value = !valueAt(anatomy, view.cursor)
    ? "Outside the mask"
    : z
      ? `z = ${signed(z, 1)}`
      : `|z| < ${anatomy.lowestZ}`;
  byId("cursor").textContent =
    `${view.cursor === shown.peak ? "Peak " : ""}${value} at ${placeOf(anatomy, view.cursor)}`;
  Object.assign(byId("slice"), { max: anatomy.shape[axis], value: view.cursor[axis] + 1 });
  byId("slice-value").textContent = `${view.cursor[axis] + 1}/${anatomy.shape[axis]}`;
  byId("z-value").textContent = view.z.toFixed(2);
  byId("zoom-value").textContent = `${view.zoom}×`;
}

export function showMap(component) {
  shown = component;
  view.cursor = view.centre = component.peak;
  byId("z").min = component.scan.anatomy.lowestZ;
  drawViewer();
}

function moveCursor(voxel, isClick = false) {
  view.cursor = voxel;
  drawViewer();
  viewer.dispatchEvent(new CustomEvent("cursor", { detail: { isClick } }));
}

function goToSlice(axis, slice) {
  view.centre = view.cursor.map((at, own) => (own === axis ? clamp(slice, 0, shown.map.shape[axis] - 1) : at));
  moveCursor(view.centre);
}

export function stepSlice(step, { through } = PLANES[view.plane]) {
  if (shown) goToSlice(through, view.cursor[through] + step);
}

export function zoom(step) {
  view.zoom = ZOOMS[clamp(ZOOMS.indexOf(view.zoom) + step, 0, ZOOMS.length - 1)];
  view.centre = view.cursor;
  drawViewer();
}

function readControls() {
  const chosen = {
    z: Number(byId("z").value),
    plane: byId("plane").value,
    cam: byId("cam").checked,
    smooth: byId("smooth").checked,
  };
  remember("viewer", chosen);
  Object.assign(view, chosen, { centre: view.cursor });
  drawViewer();
  viewer.dispatchEvent(new Event("view"));
}

export function nextPlane() {
  byId("plane").selectedIndex = (byId("plane").selectedIndex + 1) % byId("plane").length;
  readControls();
}

for (const id of Object.keys(CANVASES)) {
  const canvas = byId(id);
  canvas.onpointerdown = canvas.onpointermove = ({ buttons, offsetX: x, offsetY: y }) => {
    const tile = shown && buttons === 1 && tileUnder(tiles[id], x, y);
    const voxel = tile && voxelUnder(shown.map, tile, x, y);
    if (!voxel) return;
    const { through } = PLANES[view.plane];
    if (id === "sides") view.centre = view.centre.map((at, axis) => (axis === through ? voxel[axis] : at));
    moveCursor(voxel, true);
  };
  canvas.ondblclick = () => zoom(view.zoom === 1 ? 1 : -ZOOMS.length);
  // Until the viewer is clicked, the wheel scrolls the page.
  canvas.onwheel = (event) => {
    if (!shown || !(document.activeElement === viewer || event.ctrlKey)) return;
    event.preventDefault();
    wheeled -= event.deltaY * (event.deltaMode ? WHEEL_PER_SLICE : 1);
    if (Math.abs(wheeled) < WHEEL_PER_SLICE) return;
    if (event.ctrlKey) zoom(Math.sign(wheeled));
    else stepSlice(Math.sign(wheeled), tileUnder(tiles[id], event.offsetX, event.offsetY)?.plane);
    wheeled = 0;
  };
}

for (const id of ["z", "plane", "cam", "smooth"]) {
  byId(id)[byId(id).type === "checkbox" ? "checked" : "value"] = view[id];
  byId(id).oninput = readControls;
}
byId("slice").oninput = () => shown && goToSlice(PLANES[view.plane].through, byId("slice").value - 1);
byId("zoom-in").onclick = () => zoom(1);
byId("zoom-out").onclick = () => zoom(-1);
