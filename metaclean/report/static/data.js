// The page's data, and the arrays packed into it. These scripts are joined into one module.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const signed = (value, digits) => value.toFixed(digits).replace(/^-(?=[0.]+$)/, "").replace("-", "−");
const percent = (share) => `${Math.round(100 * share)}%`;

/** The inverse of `pack` in packing.py: adds `values`, flat and in C order. */
async function unpack(packed) {
  if (!packed) return null;
  const text = atob(packed.data);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const values = new Float32Array(new Int8Array(await new Response(stream).arrayBuffer()));
  for (let i = 0; i < values.length; i++) values[i] *= packed.step;
  return { ...packed, values };
}

const anatomy = await unpack(data.anatomy.mean);

/** A map's values are stored only where the mean image is above zero. */
async function unpackMap(component) {
  const inside = (await unpack(component.map)).values;
  const values = new Float32Array(anatomy.values.length);
  for (let i = 0, next = 0; i < values.length; i++) if (anatomy.values[i]) values[i] = inside[next++];
  return { shape: anatomy.shape, values };
}

async function unpackComponent(component) {
  const arrays = { map: await unpackMap(component) };
  for (const name of ["course", "spectrum", "wavelet", "mapCam", "courseCam", "waveletCam"]) {
    arrays[name] = await unpack(component[name]);
  }
  return { ...component, ...arrays };
}
