// Which slices are shown, and where. Volumes are RAS, and the left is drawn on the left.
// A tile has a `cell` on the canvas, and the `box` of its whole slice, which zooming makes larger.

import { clamp } from "./numbers.js";

export const PLANES = {
  axial: { across: 0, up: 1, through: 2, sides: "LR" },
  sagittal: { across: 1, up: 2, through: 0, sides: "PA" },
  coronal: { across: 0, up: 2, through: 1, sides: "LR" },
};
const MOST_SLICES = 21;

const extentMm = ({ shape, voxelMm }, axis) => shape[axis] * voxelMm[axis];

/** The pixels a millimetre at which a slice fills this space. */
export const fit = (anatomy, plane, width, height) =>
  Math.min(width / extentMm(anatomy, plane.across), height / extentMm(anatomy, plane.up));

/** A slice that is larger than its cell shows the part around the voxel `centre`. */
export function tileIn(anatomy, cell, plane, slice, scale, centre) {
  const [width, height] = [plane.across, plane.up].map((axis) => scale * extentMm(anatomy, axis));
  const [across, up] = [plane.across, plane.up].map((axis) => (centre[axis] + 0.5) / anatomy.shape[axis]);
  const offset = (room, size, at) => (size <= room ? (room - size) / 2 : clamp(room / 2 - at * size, room - size, 0));
  const [x, y] = [cell.x + offset(cell.width, width, across), cell.y + offset(cell.height, height, 1 - up)];
  return { plane, slice, cell, box: { x, y, width, height } };
}

function cells(width, height, columns, rows) {
  return Array.from({ length: rows * columns }, (_, i) => ({
    x: ((i % columns) * width) / columns,
    y: (Math.floor(i / columns) * height) / rows,
    width: width / columns,
    height: height / rows,
  }));
}

/** Evenly spread slices, the nearest of which moves to `wanted`. Slivers at either end are skipped. */
function spreadSlices(total, count, wanted) {
  const margin = Math.min(0.07 * total, (total - count) / 2);
  const slices = Array.from({ length: count }, (_, i) =>
    Math.floor(margin + ((i + 0.5) * (total - 2 * margin)) / count),
  );
  const gaps = slices.map((slice) => Math.abs(slice - wanted));
  slices[gaps.indexOf(Math.min(...gaps))] = wanted;
  return slices;
}

function neighbouringSlices(total, count, wanted) {
  const first = clamp(wanted - Math.floor(count / 2), 0, total - count);
  return Array.from({ length: count }, (_, i) => first + i);
}

function bestGrid(anatomy, plane, width, height) {
  const most = Math.min(MOST_SLICES, anatomy.shape[plane.through]);
  const grids = [1, 2, 3, 4].flatMap((rows) =>
    Array.from({ length: Math.floor(most / rows) }, (_, i) => {
      const [columns, scale] = [i + 1, 0.97 * fit(anatomy, plane, width / (i + 1), height / rows)];
      return { rows, columns, scale, worth: scale ** 1.5 * rows * columns };
    }),
  );
  return grids.reduce((best, next) => (next.worth > best.worth ? next : best));
}

/** The whole brain at zoom 1, and otherwise the slices next to the centre's. */
export function montageTiles(anatomy, width, height, { plane: name, zoom, centre }) {
  const [plane, whole] = [PLANES[name], bestGrid(anatomy, PLANES[name], width, height)];
  const [columns, rows] = [whole.columns, whole.rows].map((count) => Math.max(1, Math.floor(count / zoom)));
  const choose = zoom === 1 ? spreadSlices : neighbouringSlices;
  const slices = choose(anatomy.shape[plane.through], rows * columns, centre[plane.through]);
  const grid = cells(width, height, columns, rows);
  return grid.map((cell, i) => tileIn(anatomy, cell, plane, slices[i], whole.scale * zoom, centre));
}

/** The two other planes, through the cursor. */
export function sideTiles(anatomy, width, height, { plane: name, zoom, cursor, centre }) {
  const planes = Object.values(PLANES).filter((plane) => plane !== PLANES[name]);
  const scale =
    0.96 * Math.max(1, zoom / 2) * Math.min(...planes.map((plane) => fit(anatomy, plane, width, height / 2)));
  const grid = cells(width, height, 1, 2);
  return planes.map((plane, i) => tileIn(anatomy, grid[i], plane, cursor[plane.through], scale, centre));
}

const holds = (area, x, y) => x >= area.x && x < area.x + area.width && y >= area.y && y < area.y + area.height;

export const tileUnder = (tiles, x, y) => tiles.find(({ cell }) => holds(cell, x, y));

export function voxelUnder({ shape }, { box, plane, slice }, x, y) {
  if (!holds(box, x, y)) return null;
  const voxel = [slice, slice, slice];
  voxel[plane.across] = Math.floor(((x - box.x) / box.width) * shape[plane.across]);
  voxel[plane.up] = shape[plane.up] - 1 - Math.floor(((y - box.y) / box.height) * shape[plane.up]);
  return voxel;
}
