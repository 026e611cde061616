// The labels being edited, with their history.

const FIX_WORDS = { signal: "Signal", unknown: "Unknown", noise: "Unclassified Noise" };

class Labels {
  #undone = [];
  #done = [];

  constructor(components) {
    this.words = components.map((component) => component.label);
    this.saved = [...this.words];
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get nUnsaved() {
    return this.words.filter((word, index) => word !== this.saved[index]).length;
  }

  get noiseNumbers() {
    return this.words.flatMap((word, index) => (word === "noise" ? [index + 1] : []));
  }

  /** Whether a label was given here, even if it only confirmed the one before. */
  isChecked(index) {
    return this.#done.some((step) => step.index === index);
  }

  set(index, word) {
    this.#done.push({ index, word: this.words[index] });
    this.#undone = [];
    this.words[index] = word;
  }

  /** These two return the component that changed, if any did. */
  undo() {
    return this.#replay(this.#done, this.#undone);
  }

  redo() {
    return this.#replay(this.#undone, this.#done);
  }

  #replay(from, to) {
    if (!from.length) return null;
    const { index, word } = from.pop();
    to.push({ index, word: this.words[index] });
    this.words[index] = word;
    return index;
  }

  /** The text of `format_labels` in io/labels.py, for a page with no server behind it. */
  fileText() {
    const rows = this.words.map((word, index) => {
      const tie = index ? [] : [`decomposition-${data.checksum}`];
      return [index + 1, FIX_WORDS[word], ...tie, word === "noise" ? "True" : "False"].join(", ");
    });
    return [".", ...rows, `[${this.noiseNumbers.join(", ")}]`, ""].join("\n");
  }
}

const labels = new Labels(data.components);
