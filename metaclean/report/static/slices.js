// Slices of a map on the mean image. Volumes are RAS, and the left is drawn on the left.

const { voxelMm } = data.anatomy;
const PLANES = {
  axial: { across: 0, up: 1, through: 2, sides: "LR" },
  coronal: { across: 0, up: 2, through: 1, sides: "LR" },
  sagittal: { across: 1, up: 2, through: 0, sides: "PA" },
};
const MOST_AXIAL_SLICES = 21;
const MAX_UPSAMPLING = 6;
const ON_BLACK = "#aab3c0";
const warm = colourRamp([214, 32, 20], [255, 140, 0], [255, 244, 110]);
const cool = colourRamp([36, 84, 230], [30, 160, 255], [170, 240, 255]);

const extentMm = (axis) => anatomy.shape[axis] * voxelMm[axis];
const worldMm = (voxel) => data.anatomy.affine.map(([x, y, z, shift]) => x * voxel[0] + y * voxel[1] + z * voxel[2] + shift);
const valueAt = ({ shape, values }, [x, y, z]) => values[(x * shape[1] + y) * shape[2] + z];

/** Bilinear values on one slice, by position in the view's voxels. Grad-CAM has `strides`. */
function sampler({ shape, values, strides = [1, 1, 1] }, { across, up, through }, slice) {
  const steps = [shape[1] * shape[2], shape[2], 1];
  const origin = Math.min(Math.round(slice / strides[through]), shape[through] - 1) * steps[through];
  return (right, above) => {
    const u = clamp(right / strides[across], 0, shape[across] - 1);
    const v = clamp(above / strides[up], 0, shape[up] - 1);
    const du = u - Math.floor(u), dv = v - Math.floor(v);
    const at = origin + Math.floor(u) * steps[across] + Math.floor(v) * steps[up];
    const nextU = du && steps[across], nextV = dv && steps[up];
    const lower = values[at] * (1 - du) + values[at + nextU] * du;
    const upper = values[at + nextV] * (1 - du) + values[at + nextU + nextV] * du;
    return lower * (1 - dv) + upper * dv;
  };
}

const colourTop = (component, lowest) => Math.max(component.topZ, lowest + 1);

function drawSlice(pen, { box, plane, slice }, component, { z: lowest, cam }) {
  const [nAcross, nUp] = [anatomy.shape[plane.across], anatomy.shape[plane.up]];
  const columns = Math.ceil(clamp(box.width * devicePixelRatio, 1, nAcross * MAX_UPSAMPLING));
  const rows = Math.ceil(clamp(box.height * devicePixelRatio, 1, nUp * MAX_UPSAMPLING));
  const [shade, map] = [anatomy, component.map].map((volume) => sampler(volume, plane, slice));
  const range = colourTop(component, lowest) - lowest;
  const grey = [0, 0, 0];
  paint(pen, box, columns, rows, (column, row) => {
    const u = ((column + 0.5) * nAcross) / columns - 0.5;
    const v = nUp - 0.5 - ((row + 0.5) * nUp) / rows;
    const z = map(u, v);
    if (Math.abs(z) >= lowest) return (z > 0 ? warm : cool)((Math.abs(z) - lowest) / range);
    return grey.fill(205 * shade(u, v));
  });
  if (cam && component.mapCam) {
    const weight = sampler(component.mapCam, plane, slice);
    outline(pen, box, nAcross, nUp, (column, row) => weight(column, nUp - 1 - row));
  }
}

/** The box of a slice drawn at `zoom` pixels a millimetre, centred on x, y. */
function tileAt(plane, slice, x, y, zoom) {
  const [width, height] = [zoom * extentMm(plane.across), zoom * extentMm(plane.up)];
  return { plane, slice, box: { x: x - width / 2, y: y - height / 2, width, height } };
}

const fit = (plane, width, height) => Math.min(width / extentMm(plane.across), height / extentMm(plane.up));

function markSides(pen, { box, plane }) {
  write(pen, plane.sides[0], box.x + 1, box.y + 8, "#fff");
  write(pen, plane.sides[1], box.x + box.width - 1, box.y + 8, "#fff", "right");
}

/** Evenly spread slices, the nearest of which moves to `wanted`. Slivers at either end are skipped. */
function chooseSlices(count, wanted) {
  const total = anatomy.shape[2];
  const margin = Math.min(0.07 * total, (total - count) / 2);
  const slices = Array.from({ length: count }, (_, i) => Math.floor(margin + ((i + 0.5) * (total - 2 * margin)) / count));
  const gaps = slices.map((slice) => Math.abs(slice - wanted));
  slices[gaps.indexOf(Math.min(...gaps))] = wanted;
  return slices;
}

/** Returns its tiles, for `voxelUnder`. */
function drawMontage(canvas, component, view) {
  const { pen, width, height } = prepare(canvas);
  const most = Math.min(MOST_AXIAL_SLICES, anatomy.shape[2]);
  const layouts = [1, 2, 3, 4].flatMap((rows) =>
    Array.from({ length: Math.floor(most / rows) }, (_, i) => {
      const [columns, zoom] = [i + 1, 0.97 * fit(PLANES.axial, width / (i + 1), height / rows)];
      return { rows, columns, zoom, worth: zoom ** 1.5 * rows * columns };
    }),
  );
  const { rows, columns, zoom } = layouts.reduce((best, next) => (next.worth > best.worth ? next : best));
  return chooseSlices(rows * columns, component.peak[2]).map((slice, i) => {
    const [x, y] = [(((i % columns) + 0.5) * width) / columns, ((Math.floor(i / columns) + 0.5) * height) / rows];
    const tile = tileAt(PLANES.axial, slice, x, y, zoom);
    drawSlice(pen, tile, component, view);
    if (i % columns === 0) markSides(pen, tile);
    const level = worldMm([anatomy.shape[0] / 2, anatomy.shape[1] / 2, slice])[2];
    write(pen, signed(level, 0), tile.box.x + 1, tile.box.y + tile.box.height - 6, ON_BLACK);
    return tile;
  });
}

function drawOrthogonal(canvas, component, view) {
  const { pen, width, height } = prepare(canvas);
  const planes = [PLANES.sagittal, PLANES.coronal];
  const zoom = 0.96 * Math.min(...planes.map((plane) => fit(plane, width, height / 2)));
  return planes.map((plane, i) => {
    const tile = tileAt(plane, view.cursor[plane.through], width / 2, ((i + 0.5) * height) / 2, zoom);
    drawSlice(pen, tile, component, view);
    markSides(pen, tile);
    const { box } = tile;
    const x = box.x + (box.width * (view.cursor[plane.across] + 0.5)) / anatomy.shape[plane.across];
    const y = box.y + box.height * (1 - (view.cursor[plane.up] + 0.5) / anatomy.shape[plane.up]);
    pen.fillStyle = "#ffffff99";
    for (const gap of [-18, 8]) {
      pen.fillRect(x + gap, y - 0.5, 10, 1);
      pen.fillRect(x - 0.5, y + gap, 1, 10);
    }
    return tile;
  });
}

function drawThumbnail(canvas, component) {
  const { pen, width, height } = prepare(canvas);
  const tile = tileAt(PLANES.axial, component.peak[2], width / 2, height / 2, fit(PLANES.axial, width, height));
  drawSlice(pen, tile, component, { z: 3 });
}

function drawColourScale(canvas, component, { z: lowest }) {
  const { pen, width, height } = prepare(canvas);
  const top = colourTop(component, lowest);
  const box = { x: 34, y: 4, width: width - 68, height: height - 8 };
  const side = (at) => (at < 48 ? cool(1 - at / 48) : at < 56 ? [0, 0, 0] : warm((at - 56) / 48));
  paint(pen, box, 104, 1, side);
  write(pen, signed(-top, 1), box.x - 4, height / 2, ON_BLACK, "right");
  write(pen, signed(top, 1), box.x + box.width + 4, height / 2, ON_BLACK);
}

function voxelUnder(tiles, x, y) {
  for (const { box, plane, slice } of tiles) {
    const [u, v] = [(x - box.x) / box.width, 1 - (y - box.y) / box.height];
    if (u < 0 || u >= 1 || v < 0 || v >= 1) continue;
    const voxel = [slice, slice, slice];
    voxel[plane.across] = Math.floor(u * anatomy.shape[plane.across]);
    voxel[plane.up] = Math.floor(v * anatomy.shape[plane.up]);
    return voxel;
  }
  return null;
}
