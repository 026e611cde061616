// The run before and after cleaning: DVARS and motion over a carpet plot.

import { colourRamp, paint, theme } from "./canvas.js";
import { Chart } from "./chart.js";
import { largest, smallest } from "./numbers.js";
import { drawMotion, MOTION } from "./plots.js";
import { unpack } from "./unpack.js";

const greys = colourRamp([0, 0, 0], [255, 255, 255]);

/** `when` is 0 before cleaning and 1 after it. Both share their scales. */
function drawTraces(canvas, scan, when) {
  const { dvars, fd, tr: step } = scan;
  const chart = new Chart(canvas, scan.duration, { bottom: 4 });
  const [low, high] = [smallest(dvars.flat()), largest(dvars.flat())];
  const y = chart.scale(low, high, 0.04, fd ? 0.6 : 0.96);
  const colour = when ? theme.signal : theme.ink;
  if (when) chart.line(dvars[0], y, "#c9d0da", { step });
  chart.line(dvars[when], y, colour, { step });
  for (const value of [low, high]) chart.tick(value.toPrecision(2 + (value >= 100)), y(value));
  if (fd) drawMotion(chart, scan, 0.7);
  chart.legend(["DVARS", colour], when && ["DVARS before", "#8b95a3"], fd && ["Head motion (FD, mm)", MOTION]);
}

function drawCarpet(canvas, scan, { shape: [rows, columns], values }) {
  const chart = new Chart(canvas, scan.duration, { top: 2 });
  paint(chart.pen, chart.box, columns, rows, (column, row) => greys(0.5 + values[row * columns + column] / 5), false);
  chart.tick("edge", chart.box.y + 7);
  chart.tick("core", chart.box.y + chart.box.height - 7);
  chart.axis("s");
}

export async function showCarpets(scan) {
  const carpets = await Promise.all((scan.carpets ?? []).map(unpack));
  document.querySelectorAll(".carpets figure").forEach((figure, when) => {
    new ResizeObserver(() => {
      drawTraces(figure.querySelector(".traces"), scan, when);
      drawCarpet(figure.querySelector(".carpet"), scan, carpets[when]);
    }).observe(figure);
  });
}
