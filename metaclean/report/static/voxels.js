// Where a voxel's series before and after cleaning come from. Each source gives { series, note }.

import { post } from "./requests.js";
import { valueAt } from "./slices.js";
import { unpack } from "./unpack.js";
import { placeOf } from "./viewer.js";

const OUTSIDE = { series: [], note: "This voxel is outside the mask" };

/** The images themselves, through the server. */
export async function servedVoxel({ anatomy }, voxel, { run, checksum }) {
  if (!valueAt(anatomy, voxel)) return OUTSIDE;
  const { series } = await post("voxel", { run, checksum, voxel });
  return { series, note: `Voxel at ${placeOf(anatomy, voxel)}${series.length < 2 ? ", not cleaned yet" : ""}` };
}

/** The nearest of the voxels that a report file has room for. */
export async function storedVoxel({ anatomy, voxels, volumes }, voxel) {
  if (!voxels) return { series: [], note: "The BOLD images were not found when this page was written" };
  if (!valueAt(anatomy, voxel)) return OUTSIDE;
  voxels.unpacked ??= await unpack(voxels.series);
  const gaps = voxels.places.map((place) =>
    Math.hypot(...place.map((at, axis) => (at - voxel[axis]) * anatomy.voxelMm[axis])),
  );
  const row = gaps.indexOf(Math.min(...gaps));
  const series = [2 * row, 2 * row + 1].map((own) => {
    const stored = voxels.unpacked.values.subarray(own * volumes, (own + 1) * volumes);
    return Array.from(stored, (value) => voxels.centre[row] + value * voxels.scale[row]);
  });
  const which = gaps[row] ? `Nearest voxel in this file, ${gaps[row].toFixed(0)} mm away` : "Voxel";
  return { series, note: `${which} at ${placeOf(anatomy, voxels.places[row])}` };
}
