// From one run of a study to the next, in the order that its table last showed.

import { byId, data } from "./dom.js";
import { flushDraft } from "./drafts.js";
import { post } from "./requests.js";
import { save } from "./saving.js";
import { recall, remember } from "./storage.js";

export function linkNeighbours(labels) {
  const { run, study } = data.server;
  const order = recall(`order:${study.key}`) ?? [];
  const next = order.includes(run) ? order[order.indexOf(run) + 1] : undefined;
  remember(`last:${study.key}`, run);
  if (next) post("prepare", { run: next }).catch(() => {}); // if it fails, its own page says why

  const button = byId("next-run");
  const showButton = () => {
    button.textContent = `${labels.changes.length ? "Save, " : ""}${next ? "next run" : "finish"} →`;
  };
  labels.addEventListener("change", showButton);
  showButton();
  button.onclick = async () => {
    if (labels.changes.length && !(await save(labels))) return;
    await flushDraft();
    location.assign(next ? `run?run=${next}` : "./");
  };
  byId("all-runs").onclick = async (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    await flushDraft();
    location.assign("./");
  };
}
