// The keyboard, which is the same in a run and in the queue.

import { byId } from "./dom.js";
import { VIEW_KEYS } from "./panel.js";
import { stepSlice, viewer } from "./viewer.js";

const REPEATING_KEYS = /^([jkzy.,]|arrow.*)$/;

const focusList = () => byId("list").focus({ preventScroll: true });

/** `actions` are move(step), label(word, step), undo(), redo() and save(). A null word agrees. */
export function bindKeys(actions) {
  const upOrDown = (step) => (event) => (event.target === viewer ? stepSlice(-step) : actions.move(step));
  const history = { z: (event) => (event.shiftKey ? actions.redo() : actions.undo()), y: actions.redo };
  const edits = {
    ...VIEW_KEYS,
    ...history,
    j: () => actions.move(1),
    k: () => actions.move(-1),
    arrowright: () => actions.move(1),
    arrowleft: () => actions.move(-1),
    arrowdown: upOrDown(1),
    arrowup: upOrDown(-1),
    s: () => actions.label("signal", 1),
    n: () => actions.label("noise", 1),
    u: () => actions.label("unknown", 1),
    enter: () => actions.label(null, 1),
  };

  addEventListener("keydown", (event) => {
    const [key, withControl, { target }] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey, event];
    if (event.altKey || document.querySelector("dialog[open]")) return;
    if (key === "enter" && target.matches("a, button, select")) return;
    if (/^arrow(up|down)$/.test(key) && target !== viewer && target !== byId("list")) return;
    const command = withControl ? { s: actions.save }[key] : { "?": () => byId("help").click() }[key];
    const edit = (withControl ? history : edits)[key];
    if (!command && !edit) return;
    event.preventDefault();
    if (event.repeat && !REPEATING_KEYS.test(key)) return;
    if (target.matches("select, input")) focusList();
    // Nobody should label a component that they cannot see, so the first key only brings it up.
    const isInView = Math.abs(byId("review").getBoundingClientRect().top) < innerHeight / 2;
    if (command) command();
    else if (isInView) edit(event);
    else byId("review").scrollIntoView();
  });

  // A control that was used with the mouse gives the keys back.
  addEventListener("change", ({ target }) => target.matches("select") && focusList());
  addEventListener("pointerup", ({ target }) => {
    const control = target.closest?.("button, label, input");
    if (control && !control.closest("dialog")) setTimeout(() => document.querySelector("dialog[open]") || focusList());
  });
  for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", focusList);
  for (const button of document.querySelectorAll("[data-label]"))
    button.onclick = () => actions.label(button.dataset.label, 0);
  byId("agree").onclick = () => actions.label(null, 1);
  byId("undo").onclick = () => actions.undo();
  byId("help").onclick = () => byId("help-dialog").showModal();
}
