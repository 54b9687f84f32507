// Keeps marks on the whole text up to date, by asking the server about each new passage once.
import { unitOffsets } from "./offsets.js";
import { marksByPassage, shifted } from "./passages.js";
import { reporting } from "./server.js";

const PAUSE_MS = 500; // of no typing, before anything is sent
const BATCH = 1500; // characters in one request
const SEPARATOR = "\n\n";

export class Reader {
  marks = [];
  #read = null;
  #known = new Map(); // the marks of each passage that has been read, by its text
  #running = new AbortController();
  #timer = 0;

  /** `name` begins the message for a failure. `onChange` is called when the marks are new. */
  constructor(name, editor, onChange) {
    this.name = name;
    this.editor = editor;
    this.onChange = onChange;
    editor.on("edit", (edit) => this.#edited(edit));
  }

  /** Start again with `read(text, signal)`, which gives marks in order; or stop, given null. */
  use(read) {
    this.#read = read;
    this.#known.clear();
    this.marks = [];
    this.resume(0);
    this.onChange();
  }

  /** Drop the request that is out, if any, and go on with what is unread after `delay`. */
  resume(delay) {
    this.#running.abort();
    this.#running = new AbortController();
    clearTimeout(this.#timer);
    const work = () => reporting(this.name, () => this.#readAll(this.#running.signal));
    if (this.#read) this.#timer = setTimeout(work, delay);
  }

  /** The passages that have yet to be read. */
  get unread() {
    return this.editor.passages.filter(({ text }) => text.trim() && !this.#known.has(text));
  }

  /** The mark that touches `offset`, if any. */
  at(offset) {
    return this.marks.findLast(({ start, end }) => start <= offset && offset <= end);
  }

  /** Marks that the edit did not touch move with their words, until the passage is read again. */
  #edited({ start, end, text }) {
    const growth = text.length - (end - start);
    this.marks = this.marks
      .filter((mark) => mark.end < start || mark.start > end)
      .map((mark) => (mark.start > end ? shifted(mark, growth) : mark));
    this.#update();
    this.resume(PAUSE_MS);
  }

  #update() {
    const { passages } = this.editor;
    const previous = marksByPassage(passages, this.marks);
    this.marks = passages.flatMap(({ text, start }, n) =>
      (this.#known.get(text) ?? previous[n]).map((mark) => shifted(mark, start)),
    );
    this.onChange();
  }

  async #readAll(signal) {
    while (this.unread.length && !this.editor.composing) {
      const batch = this.#nextBatch();
      const text = batch.map((passage) => passage.text).join("");
      const units = unitOffsets(text);
      const found = await this.#read(text, signal);
      const marks = found.map((m) => ({ ...m, start: units(m.start), end: units(m.end) }));
      for (const [n, own] of marksByPassage(batch, marks).entries()) {
        this.#known.set(batch[n].original, own);
      }
      this.#update();
    }
    const current = new Set(this.editor.passages.map(({ text }) => text));
    for (const text of this.#known.keys()) if (!current.has(text)) this.#known.delete(text);
  }

  /** The unread passages nearest to the caret, laid end to end. */
  #nextBatch() {
    const distance = ({ start }) => Math.abs(start - this.editor.caret);
    const batch = [];
    let end = 0;
    for (const { text: original } of this.unread.sort((a, b) => distance(a) - distance(b))) {
      const text = original + SEPARATOR;
      batch.push({ original, text, start: end, end: end + text.length });
      end += text.length;
      if (end > BATCH) break;
    }
    return batch;
  }
}
