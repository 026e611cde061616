// What an adapted model scores, and which labels it would change.

import { element } from "./dom.js";
import { counted, percent } from "./numbers.js";

const SCORES = { acc: "Agrees with you", sen: "Keeps your signal", spec: "Removes your noise" };

const line = (tag, ...cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));

export function describeFindings({ nComponents, nReviewed, validation, before, after, changes, nRuns }) {
  const gain = Math.round(nComponents * (after.acc - before.acc));
  const finding = gain
    ? `It gets ${gain} more of your ${nComponents} labels right than before.`
    : `It gets as many of your ${nComponents} labels right as before.`;
  const isBetter = gain > 0 && !(after.sen < before.sen);
  const scores = Object.entries(SCORES).map(([name, title]) =>
    line("td", title, percent(before[name]), percent(after[name])),
  );
  const rows = changes.map(({ run, name, number, to, p }) => {
    const link = element(
      "a",
      { href: `run?run=${run}#component-${number}`, target: "_blank" },
      `${name}, IC ${number}`,
    );
    return line("td", link, to === "noise" ? "kept → removed" : "removed → kept", `${percent(p)} signal`);
  });
  const nRemoved = changes.filter((change) => change.to === "noise").length;
  const effect = `In ${counted(nRuns, "run")}, ${counted(nRemoved, "more component")} would be removed and ${changes.length - nRemoved} more kept. Doubtful ones may change in part. None of your labels changes.`;
  const method = `Scored on components from ${counted(nReviewed, "run")} that it did not learn from (${validation}). Those from the queue are the hardest, so both columns may be low.`;
  return [
    element(
      "p",
      { className: `verdict ${isBetter ? "fine" : "warn"}` },
      finding + (after.sen < before.sen ? " It keeps less of your signal." : ""),
    ),
    element("table", { id: "scores" }, line("th", "Held out", "Before", "Adapted"), ...scores),
    element("p", { className: "note" }, method),
    element("p", {}, effect),
    rows.length && element("div", { className: "changes" }, element("table", { id: "changes" }, ...rows)),
  ];
}
