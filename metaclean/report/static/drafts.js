// Keeping every edit under the decomposition's checksum: in the browser, and on the server if any.

import { data } from "./dom.js";
import { post } from "./requests.js";
import { recall, remember, whenAnotherTabStores } from "./storage.js";

const { checksum, server } = data;
// Two copies of a run share a checksum, but a served one must not take the other's edits.
const KEY = `draft:${checksum}${server ? `:${server.run}` : ""}`;
let [time, unsent, isSending, isInBrowser] = [0, null, false, true];

const upload = (draft) => post("draft", { run: server.run, checksum, draft }, { outlivesPage: true });

async function send() {
  if (isSending || !unsent) return;
  const draft = unsent;
  isSending = true;
  const isSent = await upload(draft).then(
    () => true,
    () => false,
  );
  isSending = false;
  if (unsent !== draft) send();
  else if (isSent) unsent = null;
}

/** Restores the latest draft into `labels`. `onRestore` is called when another tab edits them. */
export function keepDrafts(labels, onRestore) {
  const [latest] = [server?.draft, recall(KEY)].filter(Boolean).sort((a, b) => b.time - a.time);
  if (latest) {
    labels.restore(latest);
    time = latest.time;
    if (server && latest !== server.draft) unsent = latest;
    send();
  }
  labels.addEventListener("change", () => {
    time = Math.max(Date.now(), time + 1);
    const draft = { ...labels.toDraft(), time };
    isInBrowser = remember(KEY, draft);
    if (server) unsent = draft;
    send();
  });
  whenAnotherTabStores(KEY, (draft) => {
    if (server) labels.saved = draft.saved;
    labels.restore(draft);
    time = draft.time;
    onRestore();
  });
  addEventListener("pagehide", () => unsent && upload(unsent).catch(() => {}));
  addEventListener("beforeunload", (event) => {
    if (!isInBrowser && (!server || unsent) && labels.changes.length) event.preventDefault();
  });
}

/** Before leaving for the study's table, which shows the server's drafts. */
export const flushDraft = () => unsent && upload(unsent).catch(() => {});
