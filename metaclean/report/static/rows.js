// The rows of a list of components.

import { byId } from "./dom.js";
import { clamp } from "./numbers.js";

export function makeRow(id, title, note, onclick) {
  const row = Object.assign(byId("row").content.firstElementChild.cloneNode(true), { id, onclick });
  row.querySelector("b").textContent = title;
  row.querySelector("small").textContent = note;
  return row;
}

export function showRow(row, mark, predicted, isSelected) {
  row.className = row.querySelector(".chip").textContent = mark ?? predicted;
  row.classList.toggle("corrected", Boolean(mark) && mark !== predicted);
  row.classList.toggle("checked", Boolean(mark));
  row.setAttribute("aria-selected", isSelected);
}

/** Scroll the list, but not the page. */
export function revealRow(row) {
  const list = byId("list");
  list.setAttribute("aria-activedescendant", row.id);
  list.scrollTop = clamp(list.scrollTop, row.offsetTop + 2 * row.offsetHeight - list.clientHeight, row.offsetTop);
}
