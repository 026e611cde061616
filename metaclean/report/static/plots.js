// A component's plots over time and frequency.

import { CAM_LEVEL, colourRamp, outline, paint, theme } from "./canvas.js";
import { Chart } from "./chart.js";
import { largest, percent, smallest } from "./numbers.js";

export const MOTION = "#8a5fc9";
const LEAST_FD_RANGE_MM = 0.5; // so that a still head looks still
const heat = colourRamp([10, 8, 30], [74, 18, 108], [170, 48, 96], [240, 112, 36], [252, 236, 160]);

export function drawMotion(chart, { fd, tr }, from) {
  const top = Math.max(largest(fd), LEAST_FD_RANGE_MM);
  const y = chart.scale(0, top, from, 1);
  chart.line(fd, y, MOTION, { step: tr, filled: true });
  chart.tick(top.toFixed(1), y(top) + 3, MOTION);
}

export function drawCourse(canvas, { course, courseCam, scan }, view) {
  const { duration, steadyFrom, fd, tr } = scan;
  const [chart, dvars] = [new Chart(canvas, duration, { bottom: 4 }), scan.dvars?.[0]];
  const showsCam = view.cam && courseCam;
  if (showsCam) {
    const step = (duration - steadyFrom) / courseCam.values.length;
    courseCam.values.forEach((weight, i) => {
      const from = steadyFrom + i * step;
      if (weight > CAM_LEVEL) chart.band(from, from + step, theme.cam, 0.35 * weight ** 2);
    });
  }
  const y = chart.scale(smallest(course.values), largest(course.values), 0.03, fd || dvars ? 0.7 : 0.97);
  chart.line([0, 0], y, theme.line, { step: duration });
  chart.line(course.values, y, theme.ink, { start: steadyFrom, step: tr });
  chart.tick("0", y(0));
  if (fd) drawMotion(chart, scan, 0.74);
  else if (dvars) chart.line(dvars, chart.scale(smallest(dvars), largest(dvars), 0.74, 1), MOTION, { step: tr });
  const trace = (fd || dvars) && [fd ? "Head motion (FD, mm)" : "DVARS, as there is no motion file", MOTION];
  chart.legend(["Time course", theme.ink], trace, showsCam && ["Grad-CAM", theme.cam]);
}

export function drawWavelet(canvas, { wavelet, waveletCam, scan }, view) {
  const chart = new Chart(canvas, scan.duration);
  const [rows, columns] = wavelet.shape;
  const box = { ...chart.box, x: chart.x(scan.steadyFrom), width: chart.x(scan.duration) - chart.x(scan.steadyFrom) };
  const upright = (image) => (column, row) => image.values[(rows - 1 - row) * columns + column];
  const amplitude = upright(wavelet);
  paint(chart.pen, box, columns, rows, (column, row) => heat(amplitude(column, row)));
  if (view.cam && waveletCam) outline(chart.pen, box, columns, rows, upright(waveletCam));
  const y = chart.scale(-0.5, rows - 0.5);
  for (const hz of [0.01, 0.1]) {
    const gaps = scan.waveletHz.map((other) => Math.abs(Math.log(other / hz)));
    if (smallest(gaps) < 0.3) chart.tick(hz, y(gaps.indexOf(smallest(gaps))));
  }
  chart.legend(["Wavelet image (Hz)", theme.ink]);
  chart.axis("s");
}

export function drawSpectrum(canvas, { spectrum, fastShare, scan }) {
  const nyquist = 0.5 / scan.tr;
  const chart = new Chart(canvas, nyquist, { left: 10 });
  const step = 1 / (scan.duration - scan.steadyFrom);
  chart.band(0.01, Math.min(scan.fastHz, nyquist), theme.signal, 0.08);
  chart.line(spectrum.values, chart.scale(0, 1.03), theme.ink, { start: step, step, filled: true });
  chart.legend(["Spectrum", theme.ink], [`${percent(fastShare)} of the power is above ${scan.fastHz} Hz`, theme.soft]);
  chart.axis("Hz");
}

/** `series` holds a voxel's values before cleaning, and after it if there was one. */
export function drawVoxel(canvas, { duration, steadyFrom, dummyScans, tr }, { series, note }) {
  const chart = new Chart(canvas, duration);
  const steady = series.map((values) => values.slice(dummyScans));
  const [low, high] = [smallest(steady.flat()), largest(steady.flat())];
  const y = chart.scale(low, high, 0.04, 0.96);
  const lines = [
    ["Before", "#98a2b1"],
    ["After cleaning", theme.signal],
  ].slice(0, series.length);
  for (const [i, values] of steady.entries()) chart.line(values, y, lines[i][1], { start: steadyFrom, step: tr });
  if (series.length) for (const value of [low, high]) chart.tick(+value.toPrecision(4), y(value));
  chart.legend(...lines, [note, theme.ink]);
  chart.axis("s");
}
