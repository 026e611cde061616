// Getting the labels out of the page: as a download, or through `metaclean review`.

let lastDone = location.search === "?applied" ? "Re-applied" : "";
if (lastDone) history.replaceState(null, "", location.pathname);

function showSaveState() {
  const { nUnsaved } = labels;
  byId("status").textContent = nUnsaved ? `${nUnsaved} unsaved` : lastDone;
  byId("status").classList.toggle("done", !nUnsaved);

  const isPending = (word, index) => (word === "noise") !== data.applied.includes(index + 1);
  const pending = data.applied ? labels.words.flatMap((word, index) => (isPending(word, index) ? [index + 1] : [])) : [];
  byId("stale").hidden = !pending.length;
  byId("stale").textContent = `The cleaned run and these figures do not yet follow the label of component ${pending.join(", ")}.`;
}

function markSaved(words, message) {
  labels.saved = words;
  lastDone = message;
  showSaveState();
}

function download() {
  const href = URL.createObjectURL(new Blob([labels.fileText()], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: data.correctionsName }).click();
  if (!data.server) markSaved([...labels.words], "Downloaded");
  byId("next-dialog").showModal();
}

async function post(action, request = {}) {
  const response = await fetch(action, { method: "POST", body: JSON.stringify(request) }).catch(() => {
    throw new Error("metaclean review is no longer running. Download your labels to keep them.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function saveToServer() {
  const words = [...labels.words];
  data.server.revision = (await post("save", { labels: words, revision: data.server.revision })).revision;
  markSaved(words, "Saved");
}

async function saveAndApply() {
  byId("busy-dialog").showModal();
  try {
    await saveToServer();
    await post("apply");
    location.replace("?applied");
  } catch (error) {
    byId("busy-dialog").close();
    throw error;
  }
}

// One at a time, since each save must name the revision that the last one made.
let requests = Promise.resolve();
const queued = (work) => () => {
  requests = requests.then(work).catch((error) => {
    byId("error").textContent = error.message;
    byId("error-dialog").showModal();
  });
};

const save = data.server ? queued(saveToServer) : download;
byId("download").onclick = download;
byId("save")?.addEventListener("click", save);
byId("apply")?.addEventListener("click", queued(saveAndApply));
byId("busy-dialog").oncancel = (event) => event.preventDefault();
addEventListener("beforeunload", (event) => labels.nUnsaved && event.preventDefault());
