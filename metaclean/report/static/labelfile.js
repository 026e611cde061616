// The FIX and FSLeyes label file, for a page with no server behind it. io/labels.py is the model.

const FIX_WORDS = { signal: "Signal", unknown: "Unknown", noise: "Unclassified Noise" };
const KEPT_TAGS = { signal: "signal", "known signal": "signal", "unknown signal": "signal", unknown: "unknown" };
const ELSEWHERE =
  "This page reads FIX and FSLeyes files, and lists such as [1, 4, 9]. The page of metaclean review reads all formats.";

const noiseNumbers = (words) => words.flatMap((word, index) => (word === "noise" ? [index + 1] : []));

export function formatLabels({ words, marks }, checksum) {
  const rows = words.map((word, index) => {
    const tags = [FIX_WORDS[word], !marks[index] && `unreviewed-${word}`, !index && `decomposition-${checksum}`];
    return [index + 1, ...tags.filter(Boolean), word === "noise" ? "True" : "False"].join(", ");
  });
  return [".", ...rows, `[${noiseNumbers(words).join(", ")}]`, ""].join("\n");
}

function parseRow([number, ...tags]) {
  const kept = tags.filter((tag) => Object.hasOwn(KEPT_TAGS, tag)).map((tag) => KEPT_TAGS[tag]);
  const word = kept.includes("signal") ? "signal" : (kept[0] ?? "noise");
  // Any other word means noise to FSLeyes, so a typing slip needs the True to confirm it.
  if (word === "noise" ? !tags.includes("true") : tags.includes("true")) {
    throw new Error(`The row of component ${number} is unclear. ${ELSEWHERE}`);
  }
  return { number: Number(number), word, isSeen: !tags.includes(`unreviewed-${word}`) };
}

/** The marks in a file, or an error that says why it does not fit these `count` components. */
export function parseLabels(text, count, checksum) {
  const lines = text
    .toLowerCase()
    .split(/[\r\n]+/)
    .map((line) => line.trim());
  if ([...text.matchAll(/decomposition[-_ ]([0-9a-f]{16})/gi)].some(([, tie]) => tie.toLowerCase() !== checksum)) {
    throw new Error("These labels belong to another decomposition. Load the file that was made for this run.");
  }
  const lists = lines.filter((line) => /^\[[\d, ]*\]$/.test(line));
  const listed = (lists[0]?.match(/\d+/g) ?? []).map(Number);
  const rows = lines.filter((line) => /^\d+\s*,.*[a-z]/.test(line)).map((line) => parseRow(line.split(/\s*,\s*/)));
  if (lists.length > 1 || !(rows.length || lists.length)) throw new Error(`No labels were found. ${ELSEWHERE}`);
  rows.sort((a, b) => a.number - b.number);
  const fits = !rows.length || (rows.length === count && rows.every((row, index) => row.number === index + 1));
  if (!fits || listed.some((number) => number < 1 || number > count)) {
    throw new Error(`The file does not label components 1 to ${count}. Load the one that was made for this run.`);
  }
  if (!rows.length)
    return Array.from({ length: count }, (_, index) => (listed.includes(index + 1) ? "noise" : "signal"));
  if (lists.length && rows.some(({ number, word }) => (word === "noise") !== listed.includes(number))) {
    throw new Error("The file's last line and its rows disagree. Make them agree, or remove the last line.");
  }
  return rows.map(({ word, isSeen }) => (isSeen ? word : null));
}
