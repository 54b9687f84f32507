// Completions, from a session on the server that holds a copy of the text before the caret.
import { countCodePoints, sharedEnds, unitOffsets, wholeCharacter } from "./offsets.js";
import { Refusal } from "./server.js";

const TOP = 5;
const AFTER_CARET = 100; // characters, enough for the rest of a word
const BEFORE_CARET = 500_000; // characters, all that a session learns from
const CHUNK = 40_000; // characters in one request
const SESSION_GONE = 410;

export class Completer {
  #session = null;
  #sent = ""; // the server's copy
  #queue = Promise.resolve();

  constructor(connection) {
    this.connection = connection;
  }

  /**
   * Edits `{text, start, end, prob}`. Requests go one at a time, so the server's copy stays in
   * step; one that is no longer `wanted()` when its turn comes is never sent.
   */
  complete(text, caret, finished, wanted) {
    const answer = this.#queue.then(async () => {
      if (!wanted()) return [];
      try {
        return await this.#ask(text, caret, finished);
      } catch (error) {
        this.#session = null;
        if (!(error instanceof Refusal && error.status === SESSION_GONE)) throw error;
        return this.#ask(text, caret, finished);
      }
    });
    this.#queue = answer.catch(() => {});
    return answer;
  }

  async #ask(whole, caret, finished) {
    if (!this.#session) {
      this.#session = (await this.connection.ask("sessions", {})).session;
      this.#sent = "";
    }
    const skipped = Math.max(0, Math.floor(caret / BEFORE_CARET) - 1) * BEFORE_CARET;
    const first = wholeCharacter(whole, skipped);
    const text = whole.slice(first, wholeCharacter(whole, caret + AFTER_CARET));
    while (text.length - sharedEnds(this.#sent, text).head > CHUNK) {
      const end = wholeCharacter(text, sharedEnds(this.#sent, text).head + CHUNK);
      await this.#send(text.slice(0, end), {});
    }
    const place = countCodePoints(text.slice(0, caret - first));
    const { completions } = await this.#send(text, { caret: place, finished, top: TOP });
    const units = unitOffsets(text);
    return completions.map((edit) => ({
      ...edit,
      start: first + units(edit.start),
      end: first + units(edit.end),
    }));
  }

  /** Make `text` the server's copy, by sending what differs. */
  async #send(text, fields) {
    const shared = wholeCharacter(text, sharedEnds(this.#sent, text).head);
    const change = { keep: countCodePoints(text.slice(0, shared)), text: text.slice(shared) };
    const request = { session: this.#session, ...change, ...fields };
    const answer = await this.connection.ask("complete", request);
    this.#sent = text;
    return answer;
  }
}
