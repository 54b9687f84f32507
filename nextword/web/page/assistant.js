// Decides what the popup offers at the caret, and what the keys do with it.
import { Completer } from "./completer.js";
import { formatProbability } from "./dom.js";
import { reporting } from "./server.js";

const IME_KEY_CODE = 229;
const SPACED_LETTER = /^(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])\p{L}$/u;

export class Assistant {
  #completer = null;
  #turn = 0; // counts changes to the text, caret and model, each of which voids what was offered
  #finding = null; // the one on show
  #steering = false; // the writer went to a finding, so the arrow keys belong to its popup
  #escaped = false;
  #accepted = null; // the text and caret just after a completion was accepted

  constructor(editor, popup, proofreading) {
    this.editor = editor;
    this.popup = popup;
    this.proofreading = proofreading;
    proofreading.addEventListener("change", () => {
      if (this.#finding && !proofreading.at(editor.caret)) this.withdraw();
    });
    editor.on("caret", () => {
      if (editor.justTyped) popup.reveal(editor.caret);
      this.#caretMoved();
    });
    editor.box.addEventListener("keydown", (event) => this.#keyPressed(event));
    editor.box.addEventListener("beforeinput", (event) => this.#spaceAfterAccepted(event));
    editor.box.addEventListener("blur", () => this.withdraw());
    editor.box.addEventListener("click", () => this.#caretMoved());
  }

  use(connection) {
    this.#completer = new Completer(connection);
    this.#caretMoved();
  }

  /** Take back what is on offer, and whatever is on its way. */
  withdraw() {
    this.#turn++;
    this.#finding = null;
    this.#steering = false;
    this.popup.hide();
  }

  nextFinding() {
    const finding = this.proofreading.after(this.editor.caret);
    if (!finding) return;
    this.editor.moveCaret(finding.start);
    this.popup.reveal(finding.start);
    this.#offerCorrections(finding);
    this.#steering = true;
  }

  #caretMoved() {
    const { editor } = this;
    this.withdraw();
    this.#escaped = false;
    if (editor.composing || editor.hasSelection || document.activeElement !== editor.box) return;
    const finding = !editor.justTyped && this.proofreading.at(editor.caret);
    if (finding) this.#offerCorrections(finding);
    // In mid-text an unasked-for list would cover the words that the writer is about to click.
    else if (editor.justTyped || editor.caret === editor.text.length) this.#offerCompletions(false);
  }

  #offerCorrections(finding) {
    const { options, note } = this.proofreading.menu(finding);
    this.withdraw();
    this.#finding = finding;
    this.popup.show(finding.kind === "foreign" ? this.editor.caret : finding.start, options, note);
  }

  /** `finished` says that the word before the caret is whole, so the next one is wanted. */
  #offerCompletions(finished) {
    const { text, caret } = this.editor;
    const turn = ++this.#turn;
    const wanted = () => turn === this.#turn;
    reporting("Completion", async () => {
      const edits = await this.#completer?.complete(text, caret, finished, wanted);
      if (!edits || !wanted()) return;
      const options = edits.map((edit) => ({
        label: edit.text.trim(),
        detail: edit.prob < 0.01 ? "" : formatProbability(edit.prob),
        pick: () => this.#accept(edit),
      }));
      this.popup.show(edits[0]?.start ?? caret, options);
    });
  }

  #accept({ start, end, text }) {
    this.editor.replace(start, end, text);
    this.#accepted = { text: this.editor.text, caret: this.editor.caret };
    this.withdraw();
    this.#offerCompletions(true);
  }

  /** An accepted word is whole, so a letter typed straight after it begins the next word. */
  #spaceAfterAccepted({ inputType, data }) {
    const { text, caret } = this.#accepted ?? {};
    this.#accepted = null;
    if (inputType !== "insertText" || text !== this.editor.box.value) return;
    const letters = [text[caret - 1], data?.[0]].every((letter) => SPACED_LETTER.test(letter));
    if (letters && caret === this.editor.caret) this.editor.replace(caret, caret, " ");
  }

  #keyPressed(event) {
    if (event.isComposing || event.keyCode === IME_KEY_CODE) return;
    if (event.shiftKey || event.ctrlKey || event.metaKey) return;
    this.editor.catchUp();
    if (this.#handle(event.key, event.altKey)) event.preventDefault();
  }

  /** Returns whether the key was used. */
  #handle(key, alt) {
    const { popup, editor } = this;
    const offered = popup.options[popup.chosen];
    const atEnd = editor.caret === editor.text.length;
    const steering = this.#steering || popup.chosen > 0;
    if (key === "Escape") {
      this.withdraw();
      this.#escaped = true;
    } else if (offered && (key === "Tab" || (key === "Enter" && steering))) {
      offered.pick();
    } else if (key === "Tab" && !this.#escaped) {
      // Tab asks for suggestions. If it moved the focus, the typing that follows would be lost.
      if (!editor.hasSelection) this.#offerCompletions(false);
    } else if (key === "ArrowDown" && offered && (steering || atEnd || alt)) {
      popup.choose(popup.chosen + 1);
    } else if (key === "ArrowUp" && popup.chosen > 0) {
      popup.choose(popup.chosen - 1);
    } else {
      return false;
    }
    return true;
  }
}
