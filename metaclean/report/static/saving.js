// Getting labels into and out of a run's page: as files, or through `metaclean review`.

import { byId, data, element, showError } from "./dom.js";
import { formatLabels, parseLabels } from "./labelfile.js";
import { post } from "./requests.js";
import { recall, remember } from "./storage.js";

const { checksum, server } = data;
const MAX_FILE_BYTES = 1_000_000;
const ask = (action, request) => post(action, { run: server.run, checksum, ...request });
let lastDone = recall("reapplied") === checksum ? "Re-applied" : "";
remember("reapplied", null);

export function showSaveState(labels) {
  const { marks, words, changes, downloaded } = labels;
  const nUnsaved = changes.filter(({ number, to }) => server || !downloaded || to !== downloaded[number - 1]).length;
  byId("status").textContent = nUnsaved ? `${nUnsaved} unsaved` : lastDone || (changes.length ? "Downloaded" : "");
  byId("status").classList.toggle("done", !nUnsaved);

  const isPending = (index) =>
    (marks[index] && marks[index] !== data.appliedMarks[index]) ||
    (words[index] === "noise") !== data.applied.includes(index + 1);
  const pending = data.applied ? [...marks.keys()].filter(isPending).map((index) => index + 1) : [];
  byId("stale").hidden = !pending.length;
  byId("stale").textContent =
    `The cleaned run and these figures do not yet follow the label of component ${pending.join(", ")}.`;
}

/** The time makes each name new, so that the browser never renames the file under the command. */
function nextFileName() {
  const second = Math.max(Math.floor(Date.now() / 1000), (recall("download") ?? 0) + 1);
  remember("download", second);
  const local = new Date(1000 * (second - 60 * new Date().getTimezoneOffset())).toISOString();
  return `${data.fileStem}_labels_${local.slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}.txt`;
}

export function download(labels) {
  const [name, text] = [nextFileName(), formatLabels(labels, checksum)];
  element("a", { href: URL.createObjectURL(new Blob([text], { type: "text/plain" })), download: name }).click();
  byId("file-name").textContent = name;
  if (!server) labels.noteDownloaded();
  byId("next-dialog").showModal();
}

export async function loadFile(labels, file) {
  try {
    if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is over 1 MB, so it is not a label file.`);
    const text = await file.text();
    if (!server && /^signal\b/i.test(file.name))
      throw new Error(`${file.name} lists the components to keep: load it in metaclean review.`);
    labels.load(
      server ? (await ask("read", { name: file.name, text })).marks : parseLabels(text, labels.marks.length, checksum),
    );
  } catch (error) {
    showError(error);
  }
}

// One at a time, since each save starts from what the last one left. Resolves to whether it worked.
let requests = Promise.resolve();
function inTurn(work) {
  requests = requests.then(work).then(
    () => true,
    (error) => {
      byId("busy-dialog").close();
      showError(error);
      return false;
    },
  );
  return requests;
}

async function send(labels) {
  const sent = [...labels.marks];
  const { marks } = await ask("save", { changes: labels.changes, keepPrevious: Boolean(labels.loaded) });
  lastDone = marks.some(Boolean) ? "Saved" : "Nothing looked at yet";
  labels.loaded = null;
  labels.noteSaved(sent, marks);
}

export const save = (labels) => inTurn(() => send(labels));

export function saveAndApply(labels) {
  byId("busy-dialog").showModal();
  return inTurn(async () => {
    await send(labels);
    await ask("apply");
    remember("reapplied", checksum);
    location.reload();
  });
}

byId("busy-dialog").oncancel = (event) => event.preventDefault();
