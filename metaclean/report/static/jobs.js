// Work on the whole study: starting it, showing how far it has got, and keeping the table current.

import { byId, data, element, showError } from "./dom.js";
import { describeFindings } from "./findings.js";
import { counted } from "./numbers.js";
import { post } from "./requests.js";

const POLL_MS = 400;
const TITLES = { adapt: "Adapting the model", clean: "Cleaning again" };

function describeCleaning({ nCleaned, nRuns, model }) {
  const advice = `The adapted model is ${model}. Give it with --model when you clean this study again, or the earlier model's labels return.`;
  return [
    element("p", {}, `Cleaned ${nCleaned} of ${counted(nRuns, "run")}.`),
    model && element("p", { className: "note" }, advice),
  ];
}

function outcomeOf({ kind, error, result, isStopped }) {
  if (error) return [element("p", { className: "verdict warn" }, error)];
  if (kind === "clean") return describeCleaning(result);
  return isStopped ? [element("p", {}, "Stopped. Nothing has changed.")] : describeFindings(result);
}

function showJob(job) {
  const { kind, isRunning, step, done, total, failures, result } = job;
  const isProposal = kind === "adapt" && result && !job.isStopped;
  const progress = element("progress", total ? { max: total, value: done } : {});
  const body = isRunning
    ? [element("p", {}, `${step}${total ? ` (${done + 1} of ${total})` : ""}…`), progress]
    : outcomeOf(job);
  const failed = failures.map(({ name, cause }) => element("li", {}, element("b", {}, name), `: ${cause}`));
  byId("job-title").textContent = isProposal ? "What adapting would change" : TITLES[kind];
  byId("job-body").replaceChildren(...body.filter(Boolean), element("ul", { id: "failures" }, ...failed));
  byId("job-close").textContent = isRunning ? "Stop" : isProposal ? "Discard" : "Close";
  byId("job-close").onclick = () => post("dismiss").then(() => isRunning || location.reload(), showError);
  byId("job-accept").hidden = !isProposal;
  if (isProposal) {
    byId("job-accept").textContent = `Use it, and clean ${counted(result.nRuns, "run")} again`;
    byId("job-accept").onclick = () => follow(post("accept", { checksum: result.checksum }));
  }
  if (!byId("job-dialog").open) byId("job-dialog").showModal();
}

async function follow(request) {
  try {
    for (let job = await request; job.kind; job = await post("job")) {
      showJob(job);
      if (!job.isRunning) return;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  } catch (error) {
    byId("job-dialog").close();
    showError(error);
  }
}

/** Other tabs and commands change the study, so the table is read again when it comes back into view. */
async function refresh() {
  if (document.hidden || document.querySelector("dialog[open]")) return;
  if (await post("job").catch(() => null)) location.reload();
}

export function watchJobs() {
  const nSaved = data.rows.filter((row) => row.isUnapplied).length;
  Object.assign(byId("apply-saved"), { hidden: !nSaved, textContent: `Apply to ${counted(nSaved, "saved run")}` });
  for (const id of ["apply-saved", "adapt"]) byId(id).onclick = () => follow(post(id));
  byId("job-dialog").oncancel = (event) => event.preventDefault();
  addEventListener("pageshow", (event) => event.persisted && refresh());
  document.addEventListener("visibilitychange", refresh);
  follow(post("job"));
}
