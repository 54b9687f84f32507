// Findings: their underlines, their corrections, and the words that the writer has dismissed.
import { byId, element, hint } from "./dom.js";
import { Reader } from "./reader.js";
import { load, save, watch } from "./storage.js";

const MOST_CORRECTIONS = 4;
const NOTES = {
  "non-word": "The model does not know this word.",
  foreign: "The model does not know this language, so this was not proofread.",
};

/** Fires "change" when the findings are new. */
export class Proofreading extends EventTarget {
  #dismissed = new Set(load("dismissed", []));
  #isOn = false;

  constructor(editor, layer) {
    super();
    this.editor = editor;
    this.layer = layer;
    this.reader = new Reader("Proofreading", editor, () => this.#draw());
    editor.on("caret", () => this.#draw());
    watch("dismissed", (words) => this.#setDismissed(words));
    this.#listDismissed();
  }

  /** Proofread with the model of `connection`; or stop, given null. */
  use(connection) {
    const read = async (text, signal) => (await connection.ask("check", { text }, signal)).errors;
    this.#isOn = Boolean(connection);
    this.reader.use(connection && read);
  }

  /** All but the dismissed words, and the word that is still being typed. */
  get findings() {
    const { justTyped, caret } = this.editor;
    return this.reader.marks.filter(
      ({ word, end }) => !this.#dismissed.has(word.toLowerCase()) && !(justTyped && end === caret),
    );
  }

  at(offset) {
    return this.findings.find(({ start, end }) => start <= offset && offset <= end);
  }

  /** The first finding after `offset`, going round to the top. */
  after(offset) {
    const { findings } = this;
    return findings.find(({ start }) => start > offset) ?? findings[0];
  }

  /** What the popup shows for a finding. */
  menu({ start, end, word, corrections, kind }) {
    const options = corrections.slice(0, MOST_CORRECTIONS).map((correction) => ({
      label: correction.word,
      pick: () => this.editor.replace(start, end, correction.word),
    }));
    const note = options.length ? "" : NOTES[kind];
    const dismiss = () => this.#saveDismissed([...this.#dismissed, word.toLowerCase()]);
    if (kind !== "foreign") options.push({ label: `Dismiss “${word}”`, pick: dismiss });
    return { options, note };
  }

  #saveDismissed(words) {
    save("dismissed", words);
    this.#setDismissed(words);
  }

  #setDismissed(words) {
    this.#dismissed = new Set(words);
    this.#listDismissed();
    this.#draw();
  }

  #listDismissed() {
    const words = [...this.#dismissed];
    const buttons = words.map((word) => {
      const onclick = () => this.#saveDismissed(words.filter((other) => other !== word));
      return element("button", { onclick, ariaLabel: `Stop ignoring ${word}` }, `${word} ×`);
    });
    byId("dismissed").replaceChildren(...(words.length ? [hint("Dismissed:")] : []), ...buttons);
  }

  #draw() {
    const { findings } = this;
    this.layer.draw(this.editor.passages, findings);
    byId("progress").textContent = this.#isOn && this.editor.text ? this.#summary(findings) : "";
    this.dispatchEvent(new Event("change"));
  }

  #summary(findings) {
    const unread = this.reader.unread.length;
    const count = findings.filter(({ kind }) => kind !== "foreign").length;
    const parts = [`${count || "No"} ${count === 1 ? "finding" : "findings"}`];
    if (count < findings.length) parts.push("some text is not in the model’s language");
    if (unread) parts.push(`${unread} ${unread === 1 ? "passage" : "passages"} to proofread…`);
    return parts.join(" · ");
  }
}
