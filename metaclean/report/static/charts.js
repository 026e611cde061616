// Drawing on canvases: axes, lines, images and contours.

const rootStyle = getComputedStyle(document.documentElement);
const theme = Object.fromEntries(
  ["ink", "soft", "line", "signal", "noise", "cam"].map((name) => [name, rootStyle.getPropertyValue(`--${name}`)]),
);
const CAM_LEVEL = 0.6; // of a Grad-CAM's own peak
const CAM_ON_DARK = "#4ae39a";

/** Clear a canvas, and give it a pixel for each of the screen's. */
function prepare(canvas) {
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

function write(pen, text, x, y, colour = theme.soft, align = "left") {
  Object.assign(pen, { fillStyle: colour, textAlign: align });
  pen.fillText(text, x, y);
  return pen.measureText(text).width;
}

/** A function from 0..1 to [red, green, blue], through evenly spaced `stops`. */
function colourRamp(...stops) {
  const table = Array.from({ length: 256 }, (_, i) => {
    const at = Math.min((i / 255) * (stops.length - 1), stops.length - 1.001);
    const [from, to] = stops.slice(Math.floor(at));
    return from.map((value, channel) => value + (to[channel] - value) * (at % 1));
  });
  return (share) => table[Math.round(255 * clamp(share, 0, 1))];
}

/** Paint a grid of `colourAt(column, row)` into `box`. */
function paint(pen, box, columns, rows, colourAt, smooth = true) {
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
function outline(pen, box, columns, rows, valueAt) {
  const padded = (c, r) => (c < 0 || r < 0 || c >= columns || r >= rows ? 0 : valueAt(c, r)) - CAM_LEVEL;
  pen.beginPath();
  for (let row = -1; row < rows; row++) {
    for (let column = -1; column < columns; column++) {
      const corners = [[column, row], [column + 1, row], [column + 1, row + 1], [column, row + 1]];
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

/** A plotting area whose x axis runs from 0 to `end`. */
class Chart {
  constructor(canvas, end, { left = 40, right = 8, top = 18, bottom = 18 } = {}) {
    const { pen, width, height } = prepare(canvas);
    Object.assign(this, { pen, end });
    this.box = { x: left, y: top, width: width - left - right, height: height - top - bottom };
  }

  x(value) {
    return this.box.x + (this.box.width * value) / this.end;
  }

  /** A vertical scale for `low`..`high`, over the part of the box between two shares from its top. */
  scale(low, high, from = 0, to = 1) {
    return (value) => this.box.y + this.box.height * (to - ((to - from) * (value - low)) / (high - low || 1));
  }

  /** Each entry is [text, colour]. */
  legend(...entries) {
    let x = this.box.x;
    for (const [text, colour] of entries.filter(Boolean)) x += write(this.pen, text, x, 8, colour) + 14;
  }

  axis(unit) {
    const { pen, box } = this;
    const rough = (this.end * 70) / box.width;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    pen.fillStyle = theme.line;
    pen.fillRect(box.x, box.y + box.height, box.width, 1);
    for (let value = 0; this.x(value) < box.x + box.width - 24; value += step) {
      write(pen, +value.toPrecision(6), this.x(value), box.y + box.height + 11, theme.soft, "center");
    }
    write(pen, unit, box.x + box.width, box.y + box.height + 11, theme.soft, "right");
  }

  tick(text, y, colour) {
    write(this.pen, text, this.box.x - 5, y, colour, "right");
  }

  band(from, to, colour, opacity) {
    Object.assign(this.pen, { fillStyle: colour, globalAlpha: opacity });
    this.pen.fillRect(this.x(from), this.box.y, this.x(to) - this.x(from), this.box.height);
    this.pen.globalAlpha = 1;
  }

  /** Value i is drawn at start + i * step; a null leaves a gap. */
  line(values, y, colour, { start = 0, step = data.tr, filled = false } = {}) {
    const { pen } = this;
    const x = (i) => this.x(start + i * step);
    const path = new Path2D();
    values.forEach((value, i) => {
      if (value !== null) path[i && values[i - 1] !== null ? "lineTo" : "moveTo"](x(i), y(value));
    });
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: values.length > 600 ? 0.7 : 1.2 });
    pen.stroke(path);
    if (!filled) return;
    path.lineTo(x(values.length - 1), y(0));
    path.lineTo(x(0), y(0));
    pen.globalAlpha = 0.18;
    pen.fill(path);
    pen.globalAlpha = 1;
  }
}
