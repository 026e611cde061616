// Drawing slices of a component's map on the mean image.

import { colourRamp, outline, paint, prepare, write } from "./canvas.js";
import { clamp, signed } from "./numbers.js";
import { fit, PLANES, tileIn } from "./tiles.js";

const MAX_UPSAMPLING = 6;
const ON_BLACK = "#aab3c0";
const warm = colourRamp([214, 32, 20], [255, 140, 0], [255, 244, 110]);
const cool = colourRamp([36, 84, 230], [30, 160, 255], [170, 240, 255]);

export const worldMm = ({ affine }, [i, j, k]) => affine.map(([x, y, z, shift]) => x * i + y * j + z * k + shift);
export const valueAt = ({ shape, values }, [x, y, z]) => values[(x * shape[1] + y) * shape[2] + z];

/** Bilinear values on one slice, by position in the view's voxels. Grad-CAM has `strides`. */
function sampler({ shape, values, strides = [1, 1, 1] }, { across, up, through }, slice) {
  const steps = [shape[1] * shape[2], shape[2], 1];
  const origin = Math.min(Math.round(slice / strides[through]), shape[through] - 1) * steps[through];
  return (right, above) => {
    const u = clamp(right / strides[across], 0, shape[across] - 1);
    const v = clamp(above / strides[up], 0, shape[up] - 1);
    const du = u - Math.floor(u);
    const dv = v - Math.floor(v);
    const at = origin + Math.floor(u) * steps[across] + Math.floor(v) * steps[up];
    const nextU = du && steps[across];
    const nextV = dv && steps[up];
    const lower = values[at] * (1 - du) + values[at + nextU] * du;
    const upper = values[at + nextV] * (1 - du) + values[at + nextU + nextV] * du;
    return lower * (1 - dv) + upper * dv;
  };
}

const colourTop = (component, lowest) => Math.max(component.topZ, lowest + 1);

function drawSlice(pen, { box, plane, slice }, component, { z: lowest, cam, smooth = false }) {
  const { anatomy } = component.scan;
  const [nAcross, nUp] = [anatomy.shape[plane.across], anatomy.shape[plane.up]];
  const samples = (pixels, voxels) =>
    smooth ? Math.ceil(clamp(pixels * devicePixelRatio, 1, voxels * MAX_UPSAMPLING)) : voxels;
  const [columns, rows] = [samples(box.width, nAcross), samples(box.height, nUp)];
  const [shade, map] = [anatomy, component.map].map((volume) => sampler(volume, plane, slice));
  const range = colourTop(component, lowest) - lowest;
  const grey = [0, 0, 0];
  const colourAt = (column, row) => {
    const u = ((column + 0.5) * nAcross) / columns - 0.5;
    const v = nUp - 0.5 - ((row + 0.5) * nUp) / rows;
    const z = map(u, v);
    if (Math.abs(z) >= lowest) return (z > 0 ? warm : cool)((Math.abs(z) - lowest) / range);
    return grey.fill(205 * shade(u, v));
  };
  // With fewer pixels than voxels, picking the nearest would drop some.
  paint(pen, box, columns, rows, colourAt, smooth || box.width * devicePixelRatio < nAcross);
  if (cam && component.mapCam) {
    const weight = sampler(component.mapCam, plane, slice);
    outline(pen, box, nAcross, nUp, (column, row) => weight(column, nUp - 1 - row));
  }
}

function drawCursor(pen, { box, plane }, { shape }, cursor) {
  const x = box.x + (box.width * (cursor[plane.across] + 0.5)) / shape[plane.across];
  const y = box.y + box.height * (1 - (cursor[plane.up] + 0.5) / shape[plane.up]);
  pen.fillStyle = "#ffffffb0";
  for (const gap of [-18, 8]) {
    pen.fillRect(x + gap, y - 0.5, 10, 1);
    pen.fillRect(x - 0.5, y + gap, 1, 10);
  }
}

/** The sides of the head, and the slice's number. */
function annotate(pen, { box, cell, plane, slice }) {
  const [left, right] = [Math.max(box.x, cell.x), Math.min(box.x + box.width, cell.x + cell.width)];
  const [top, bottom] = [Math.max(box.y, cell.y), Math.min(box.y + box.height, cell.y + cell.height)];
  if (cell.x === 0) {
    write(pen, plane.sides[0], left + 1, top + 8, "#fff");
    write(pen, plane.sides[1], right - 3, top + 8, "#fff", "right");
  }
  write(pen, slice + 1, left + 1, bottom - 6, ON_BLACK);
}

/** Draws and returns the tiles that `arrange` gives for this canvas. */
export function drawTiles(canvas, arrange, component, view) {
  const [{ pen, width, height }, { anatomy }] = [prepare(canvas), component.scan];
  const tiles = width && height ? arrange(anatomy, width, height, view) : [];
  for (const tile of tiles) {
    pen.save();
    pen.beginPath();
    pen.rect(tile.cell.x, tile.cell.y, tile.cell.width - 1, tile.cell.height - 1);
    pen.clip();
    drawSlice(pen, tile, component, view);
    if (tile.slice === view.cursor[tile.plane.through]) drawCursor(pen, tile, anatomy, view.cursor);
    annotate(pen, tile);
    pen.restore();
  }
  return tiles;
}

export function drawThumbnail(canvas, component) {
  const [{ pen, width, height }, { anatomy }] = [prepare(canvas), component.scan];
  const [cell, scale] = [{ x: 0, y: 0, width, height }, fit(anatomy, PLANES.axial, width, height)];
  drawSlice(pen, tileIn(anatomy, cell, PLANES.axial, component.peak[2], scale, component.peak), component, { z: 3 });
}

export function drawColourScale(canvas, component, { z: lowest }) {
  const { pen, width, height } = prepare(canvas);
  const top = colourTop(component, lowest);
  const box = { x: 38, y: 4, width: width - 70, height: height - 8 };
  const side = (at) => (at < 48 ? cool(1 - at / 48) : at < 56 ? [0, 0, 0] : warm((at - 56) / 48));
  paint(pen, box, 104, 1, side);
  write(pen, signed(-top, 1), box.x - 4, height / 2, ON_BLACK, "right");
  write(pen, signed(top, 1), box.x + box.width + 4, height / 2, ON_BLACK);
}
