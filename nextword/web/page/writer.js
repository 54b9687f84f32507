// "Write on for me". The words gather in the popup and enter the text in one step, when they are
// all there. So they never mix with typing, and one undo takes them back.
import { reporting } from "./server.js";

const PROMPT_LENGTH = 2000; // characters

export class Writer {
  #running = null;
  #written = "";

  constructor(button, editor, assistant) {
    this.button = button;
    this.editor = editor;
    this.assistant = assistant;
    this.label = button.textContent;
    editor.on("caret", () => this.cancel());
    editor.box.addEventListener("keydown", ({ key }) => key === "Escape" && this.cancel());
  }

  cancel() {
    this.#running?.abort();
    this.#running = null;
    this.button.textContent = this.label;
  }

  /** Write on from the end of the caret's line; or, while writing, stop and keep what there is. */
  toggle(connection, temperature) {
    if (this.#running) this.#insert();
    else reporting("Writing", () => this.#write(connection, temperature));
  }

  async #write(connection, temperature) {
    const { editor, assistant } = this;
    const end = `${editor.text}\n`.indexOf("\n", editor.caret);
    editor.moveCaret(end);
    assistant.withdraw();
    assistant.popup.reveal(end);
    const running = new AbortController();
    this.#running = running;
    this.#written = "";
    this.button.textContent = "Stop";
    const request = { text: editor.text.slice(Math.max(0, end - PROMPT_LENGTH), end), temperature };
    try {
      for await (const piece of connection.stream("continue", request, running.signal)) {
        this.#written += piece.text;
        assistant.popup.show(end, [], this.#written);
      }
      if (this.#running === running) this.#insert();
    } finally {
      if (this.#running === running) {
        this.cancel();
        assistant.withdraw();
      }
    }
  }

  #insert() {
    const { caret } = this.editor;
    this.cancel();
    if (this.#written) this.editor.replace(caret, caret, this.#written);
    this.assistant.withdraw();
  }
}
