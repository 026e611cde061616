// The plots over time and frequency: the run's carpets, and each component's own.

const duration = data.volumes * data.tr;
const steadyFrom = data.dummyScans * data.tr;
const MOTION = "#8a5fc9";
const LEAST_FD_RANGE_MM = 0.5; // so that a still head looks still
const heat = colourRamp([10, 8, 30], [74, 18, 108], [170, 48, 96], [240, 112, 36], [252, 236, 160]);
const greys = colourRamp([0, 0, 0], [255, 255, 255]);

const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? -Infinity), -Infinity);
const smallest = (values) => values.reduce((least, value) => Math.min(least, value ?? Infinity), Infinity);

function drawMotion(chart, from) {
  const top = Math.max(largest(data.fd), LEAST_FD_RANGE_MM);
  const y = chart.scale(0, top, from, 1);
  chart.line(data.fd, y, MOTION, { filled: true });
  chart.tick(top.toFixed(1), y(top) + 3, MOTION);
}

/** `when` is 0 before cleaning and 1 after it. Both share their scales. */
function drawTraces(canvas, when) {
  const chart = new Chart(canvas, duration, { bottom: 4 });
  const [low, high] = [smallest(data.dvars.flat()), largest(data.dvars.flat())];
  const y = chart.scale(low, high, 0.04, data.fd ? 0.6 : 0.96);
  const colour = when ? theme.signal : theme.ink;
  if (when) chart.line(data.dvars[0], y, "#c9d0da");
  chart.line(data.dvars[when], y, colour);
  for (const value of [low, high]) chart.tick(value.toPrecision(2 + (value >= 100)), y(value));
  if (data.fd) drawMotion(chart, 0.7);
  chart.legend(["DVARS", colour], when && ["DVARS before", "#8b95a3"], data.fd && ["Head motion (FD, mm)", MOTION]);
}

function drawCarpet(canvas, { shape: [rows, columns], values }) {
  const chart = new Chart(canvas, duration, { top: 2 });
  paint(chart.pen, chart.box, columns, rows, (column, row) => greys(0.5 + values[row * columns + column] / 5), false);
  chart.tick("edge", chart.box.y + 7);
  chart.tick("core", chart.box.y + chart.box.height - 7);
  chart.axis("s");
}

function drawCourse(canvas, { course, courseCam }, view) {
  const chart = new Chart(canvas, duration, { bottom: 4 });
  const showsCam = view.cam && courseCam;
  if (showsCam) {
    const step = (duration - steadyFrom) / courseCam.values.length;
    courseCam.values.forEach((weight, i) => {
      const from = steadyFrom + i * step;
      if (weight > CAM_LEVEL) chart.band(from, from + step, theme.cam, 0.35 * weight ** 2);
    });
  }
  const hasJolts = data.fd || data.dvars;
  const y = chart.scale(smallest(course.values), largest(course.values), 0.03, hasJolts ? 0.7 : 0.97);
  chart.line([0, 0], y, theme.line, { step: duration });
  chart.line(course.values, y, theme.ink, { start: steadyFrom });
  chart.tick("0", y(0));
  if (data.fd) drawMotion(chart, 0.74);
  else if (hasJolts) chart.line(data.dvars[0], chart.scale(smallest(data.dvars[0]), largest(data.dvars[0]), 0.74, 1), MOTION);
  const jolts = hasJolts && [data.fd ? "Head motion (FD, mm)" : "DVARS, as there is no motion file", MOTION];
  chart.legend(["Time course", theme.ink], jolts, showsCam && ["Grad-CAM", theme.cam]);
}

function drawWavelet(canvas, { wavelet, waveletCam }, view) {
  const chart = new Chart(canvas, duration);
  const [rows, columns] = wavelet.shape;
  const box = { ...chart.box, x: chart.x(steadyFrom), width: chart.x(duration) - chart.x(steadyFrom) };
  const upright = ({ values }) => (column, row) => values[(rows - 1 - row) * columns + column];
  const amplitude = upright(wavelet);
  paint(chart.pen, box, columns, rows, (column, row) => heat(amplitude(column, row)));
  if (view.cam && waveletCam) outline(chart.pen, box, columns, rows, upright(waveletCam));
  const y = chart.scale(-0.5, rows - 0.5);
  for (const hz of [0.01, 0.1]) {
    const gaps = data.waveletHz.map((other) => Math.abs(Math.log(other / hz)));
    if (smallest(gaps) < 0.3) chart.tick(hz, y(gaps.indexOf(smallest(gaps))));
  }
  chart.legend(["Wavelet image (Hz)", theme.ink]);
  chart.axis("s");
}

function drawSpectrum(canvas, { spectrum, fastShare }) {
  const nyquist = 0.5 / data.tr;
  const chart = new Chart(canvas, nyquist, { left: 10 });
  const step = 1 / (duration - steadyFrom);
  chart.band(0.01, Math.min(data.fastHz, nyquist), theme.signal, 0.08);
  chart.line(spectrum.values, chart.scale(0, 1.03), theme.ink, { start: step, step, filled: true });
  chart.legend(["Spectrum", theme.ink], [`${percent(fastShare)} of the power is above ${data.fastHz} Hz`, theme.soft]);
  chart.axis("Hz");
}
