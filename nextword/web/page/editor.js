// The text box. It is a plain <textarea>, so selection and input methods are the browser's.
import { splitPassages } from "./passages.js";
import { load, save, watch } from "./storage.js";
import { difference, UndoHistory } from "./undo.js";

const HISTORY_INPUTS = { historyUndo: "undo", historyRedo: "redo" };
const OTHER_TAB = "otherTab"; // a kind of input, whose runs are undone together
const RUNNING_INPUTS = ["insertText", "deleteContentBackward", "deleteContentForward"];

/**
 * Fires "edit" with `{start, end, text}` when part of the text has been replaced, and then "caret"
 * whenever the text or the selection is new.
 */
export class Editor extends EventTarget {
  text = "";
  passages = [];
  composing = false; // an input method holds letters, such as pinyin, that are not text yet
  justTyped = false; // the caret is where an edit left it
  #selection = "";
  #history = new UndoHistory("");
  #lastInput = "";
  #frame = 0;

  constructor(box) {
    super();
    this.box = box;
    box.addEventListener("keydown", (event) => this.#historyKey(event));
    box.addEventListener("beforeinput", (event) => this.#beforeInput(event));
    box.addEventListener("input", () => {
      // One insertion can fire an event for each of its lines.
      this.#frame ||= requestAnimationFrame(() => this.catchUp());
    });
    box.addEventListener("compositionstart", () => {
      this.#history.endStep(box.value);
      this.composing = true;
    });
    box.addEventListener("compositionend", () => {
      this.composing = false;
      this.#edited();
    });
    document.addEventListener("selectionchange", () => this.catchUp());
    addEventListener("pagehide", () => {
      this.catchUp();
      save("caret", this.caret);
    });
    watch("draft", (draft) => this.#adopt(draft, this.caret));
  }

  get caret() {
    return this.box.selectionEnd;
  }

  get hasSelection() {
    return this.box.selectionStart !== this.box.selectionEnd;
  }

  on(type, listener) {
    this.addEventListener(type, (event) => listener(event.detail));
  }

  /** Bring back the saved draft, before anything that was typed while the page was loading. */
  restore() {
    const early = this.box.value;
    const draft = load("draft", "") + early;
    this.#adopt(draft, early ? draft.length : load("caret", draft.length));
    this.#history = new UndoHistory(draft);
    this.focus();
  }

  focus() {
    this.box.focus({ preventScroll: true });
  }

  moveCaret(offset) {
    this.focus();
    this.box.setSelectionRange(offset, offset);
    this.catchUp();
  }

  /** Replace part of `this.text`, as one step that can be undone. */
  replace(start, end, text) {
    if (this.box.value !== this.text) return; // newer typing has made the offsets stale
    this.#history.endStep(this.text);
    this.#apply({ start, end, text });
    this.#history.endStep(this.text);
  }

  /** `direction` is "undo" or "redo". */
  step(direction) {
    const edit = this.#history.take(direction, this.box.value);
    if (edit) this.#apply(edit);
  }

  /** The browser reports changes late, so call this before acting on the text or the caret. */
  catchUp() {
    if (this.#frame) this.#edited();
    else if (this.#selection !== this.#currentSelection()) {
      this.#lastInput = "";
      this.#announceCaret(false);
    }
  }

  #apply({ start, end, text }) {
    this.focus();
    this.box.setRangeText(text, start, end, "end");
    this.#edited();
  }

  #historyKey(event) {
    if (!(event.ctrlKey || event.metaKey) || event.altKey || event.isComposing) return;
    // `keyCode` names the Latin letter of a key in any keyboard layout.
    const letter = String.fromCharCode(event.keyCode);
    if (letter !== "Z" && letter !== "Y") return;
    event.preventDefault();
    this.step(letter === "Y" || event.shiftKey ? "redo" : "undo");
  }

  /** A run of typing, up to the next space, is one step; so is a run of deleting. */
  #beforeInput(event) {
    const { inputType, data } = event;
    if (inputType in HISTORY_INPUTS) {
      event.preventDefault();
      this.step(HISTORY_INPUTS[inputType]);
    } else if (!this.composing) {
      const goesOn = inputType === this.#lastInput && RUNNING_INPUTS.includes(inputType);
      if (!goesOn || data === " " || this.hasSelection) this.#history.endStep(this.box.value);
      this.#lastInput = inputType;
    }
  }

  #adopt(text, caret) {
    if (this.#lastInput !== OTHER_TAB) this.#history.endStep(this.box.value);
    this.#lastInput = OTHER_TAB;
    this.box.value = text;
    this.box.setSelectionRange(caret, caret);
    this.#announceEdit();
    this.#announceCaret(false);
  }

  #edited() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    save("draft", this.box.value);
    this.#announceEdit();
    this.#announceCaret(true);
  }

  #announceEdit() {
    const detail = difference(this.text, this.box.value);
    this.text = this.box.value;
    this.passages = splitPassages(this.text);
    this.dispatchEvent(new CustomEvent("edit", { detail }));
    this.box.scrollTop = 0; // the box has now grown to hold its text
  }

  #announceCaret(justTyped) {
    this.justTyped = justTyped;
    this.#selection = this.#currentSelection();
    this.dispatchEvent(new CustomEvent("caret"));
  }

  #currentSelection() {
    return `${this.box.selectionStart}-${this.box.selectionEnd}`;
  }
}
