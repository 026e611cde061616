// Drawing on canvases: text, images and contours.

import { clamp } from "./numbers.js";

const rootStyle = getComputedStyle(document.documentElement);
export const theme = Object.fromEntries(
  ["ink", "soft", "line", "signal", "noise", "cam"].map((name) => [name, rootStyle.getPropertyValue(`--${name}`)]),
);
export const CAM_LEVEL = 0.6; // of a Grad-CAM's own peak
const CAM_ON_DARK = "#4ae39a";

/** Clear a canvas, and give it a pixel for each of the screen's. */
export function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${rootStyle.fontFamily}`;
  pen.textBaseline = "middle";
  pen.lineJoin = "round";
  return { pen, width, height };
}

export function write(pen, text, x, y, colour = theme.soft, align = "left") {
  Object.assign(pen, { fillStyle: colour, textAlign: align });
  pen.fillText(text, x, y);
  return pen.measureText(text).width;
}

/** A function from 0..1 to [red, green, blue], through evenly spaced `stops`. */
export function colourRamp(...stops) {
  const table = Array.from({ length: 256 }, (_, i) => {
    const at = Math.min((i / 255) * (stops.length - 1), stops.length - 1.001);
    const [from, to] = stops.slice(Math.floor(at));
    return from.map((value, channel) => value + (to[channel] - value) * (at % 1));
  });
  return (share) => table[Math.round(255 * clamp(share, 0, 1))];
}

/** Paint a grid of `colourAt(column, row)` into `box`. */
export function paint(pen, box, columns, rows, colourAt, smooth = true) {
  const image = new ImageData(columns, rows);
  for (let row = 0, at = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++, at += 4) {
      const colour = colourAt(column, row);
      image.data[at] = colour[0];
      image.data[at + 1] = colour[1];
      image.data[at + 2] = colour[2];
      image.data[at + 3] = 255;
    }
  }
  const sheet = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  sheet.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = smooth;
  pen.drawImage(sheet, box.x, box.y, box.width, box.height);
}

/** Outline where `valueAt(column, row)` exceeds CAM_LEVEL, by marching squares. */
export function outline(pen, box, columns, rows, valueAt) {
  const padded = (c, r) => (c < 0 || r < 0 || c >= columns || r >= rows ? 0 : valueAt(c, r)) - CAM_LEVEL;
  pen.beginPath();
  for (let row = -1; row < rows; row++) {
    for (let column = -1; column < columns; column++) {
      const corners = [
        [column, row],
        [column + 1, row],
        [column + 1, row + 1],
        [column, row + 1],
      ];
      const values = corners.map(([c, r]) => padded(c, r));
      let crossings = 0;
      corners.forEach(([c, r], i) => {
        const next = (i + 1) % 4;
        if (values[i] > 0 === values[next] > 0) return;
        const along = values[i] / (values[i] - values[next]);
        const x = (c + along * (corners[next][0] - c) + 0.5) / columns;
        const y = (r + along * (corners[next][1] - r) + 0.5) / rows;
        pen[crossings++ % 2 ? "lineTo" : "moveTo"](box.x + x * box.width, box.y + y * box.height);
      });
    }
  }
  Object.assign(pen, { strokeStyle: CAM_ON_DARK, lineWidth: 1.4, lineCap: "round" });
  pen.stroke();
}
