// The undo history. The browser's own is no use here: Chromium ends a step whenever the page
// changes, which this page does at every key, so it would undo one letter at a time.
import { sharedEnds } from "./offsets.js";

export class UndoHistory {
  #steps = { undo: [], redo: [] };

  constructor(text) {
    this.text = text; // as it was when the last step ended
  }

  /** Make one step of all that has changed since the last. */
  endStep(text) {
    if (text === this.text) return;
    this.#steps.undo.push(difference(text, this.text));
    this.#steps.redo = [];
    this.text = text;
  }

  /** The edit `{start, end, text}` for "undo" or "redo", if there is one to make. */
  take(direction, current) {
    this.endStep(current);
    const edit = this.#steps[direction].pop();
    if (!edit) return null;
    this.text = current.slice(0, edit.start) + edit.text + current.slice(edit.end);
    this.#steps[direction === "undo" ? "redo" : "undo"].push(difference(this.text, current));
    return edit;
  }
}

/** The edit that turns `from` into `to`. */
export function difference(from, to) {
  const { head, tail } = sharedEnds(from, to);
  // A slice would keep the whole of `to` in memory.
  const text = structuredClone(to.slice(head, to.length - tail));
  return { start: head, end: from.length - tail, text };
}
