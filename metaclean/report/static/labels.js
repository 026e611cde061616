// A person's labels for one run, with their history. A mark is null until they have looked.
// It sends "change" after every edit.

const MAX_STEPS = 500;

export class Labels extends EventTarget {
  #done = []; // each step lists [index, the mark to put back]
  #undone = [];
  downloaded = null; // the marks in the last download
  loaded = null; // the marks in the last file that was loaded

  constructor(saved, predicted) {
    super();
    Object.assign(this, { saved, predicted, marks: [...saved] });
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get words() {
    return this.marks.map((mark, index) => mark ?? this.predicted[index]);
  }

  /** How the marks differ from those on disk. */
  get changes() {
    const all = this.marks.map((to, index) => ({ number: index + 1, from: this.saved[index], to }));
    return all.filter(({ from, to }) => from !== to);
  }

  set(index, word) {
    this.#edit([[index, word]]);
  }

  /** Where a file says that nobody looked, the mark here stands. */
  load(marks) {
    this.loaded = marks;
    this.#edit([...marks.entries()].filter(([, mark]) => mark));
  }

  /** These two return the first component that changed, if any did. */
  undo() {
    return this.#replay(this.#done, this.#undone);
  }

  redo() {
    return this.#replay(this.#undone, this.#done);
  }

  /** `sent` are the marks that were saved, and `saved` all that the file now holds. */
  noteSaved(sent, saved) {
    this.marks = this.marks.map((mark, index) => (mark === sent[index] ? saved[index] : mark));
    this.saved = saved;
    this.dispatchEvent(new Event("change"));
  }

  noteDownloaded() {
    this.downloaded = [...this.marks];
    this.dispatchEvent(new Event("change"));
  }

  toDraft() {
    const { changes, downloaded, loaded, saved } = this;
    return { changes, downloaded, loaded, saved, done: this.#done.slice(-MAX_STEPS), undone: this.#undone };
  }

  /** A change is void if its label has been saved since, other than from this draft's download. */
  restore({ changes, downloaded = null, loaded = null, done = [], undone = [] }) {
    this.marks = [...this.saved];
    for (const { number, from, to } of changes) {
      const now = this.saved[number - 1];
      if (now === from || now === downloaded?.[number - 1]) this.marks[number - 1] = to;
    }
    [this.downloaded, this.loaded, this.#done, this.#undone] = [downloaded, loaded, done, undone];
  }

  #edit(step) {
    this.#undone = [];
    if (step.length) this.#replay([step], this.#done);
  }

  #replay(from, to) {
    const step = from.pop();
    if (!step) return null;
    to.push(step.map(([index]) => [index, this.marks[index]]));
    for (const [index, mark] of step) this.marks[index] = mark;
    this.dispatchEvent(new Event("change"));
    return step[0][0];
  }
}
