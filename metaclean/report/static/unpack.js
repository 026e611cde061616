// The arrays that are packed into a page.

/** The inverse of `pack` in packing.py: adds `values`, flat and in C order. */
export async function unpack(packed) {
  if (!packed) return null;
  const text = atob(packed.data);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const values = new Float32Array(new Int8Array(await new Response(stream).arrayBuffer()));
  for (let i = 0; i < values.length; i++) values[i] *= packed.step;
  return { ...packed, values };
}

/** A scan is what a run's components share: its timing, motion and mean image. */
export async function unpackScan(packed) {
  const anatomy = { ...packed.anatomy, ...(await unpack(packed.anatomy.mean)) };
  return { ...packed, anatomy, duration: packed.volumes * packed.tr, steadyFrom: packed.dummyScans * packed.tr };
}

/** A map's values are stored only where the mean image is above zero. */
export async function unpackMap({ anatomy }, component) {
  const inside = (await unpack(component.map)).values;
  const values = new Float32Array(anatomy.values.length);
  for (let i = 0, next = 0; i < values.length; i++) if (anatomy.values[i]) values[i] = inside[next++];
  return { shape: anatomy.shape, values };
}

export async function unpackComponent(scan, component) {
  const arrays = { map: await unpackMap(scan, component) };
  for (const name of ["course", "spectrum", "wavelet", "mapCam", "courseCam", "waveletCam"]) {
    arrays[name] = await unpack(component[name]);
  }
  return { ...component, ...arrays, scan };
}
