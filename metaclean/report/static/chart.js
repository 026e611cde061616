// Axes and lines.

import { prepare, theme, write } from "./canvas.js";

/** A plotting area whose x axis runs from 0 to `end`. */
export class Chart {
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
  line(values, y, colour, { start = 0, step = 1, filled = false } = {}) {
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
