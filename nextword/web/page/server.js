// Requests to the server, and what the page says and does when they fail.
import { report } from "./dom.js";

const TIMEOUT_MS = 30_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 4000;
const NOT_FOUND = 404;
const UNREACHABLE = "The server is not answering. Keep writing: the page will reconnect by itself.";
const FAILED = "The server had an error. Keep writing: the page will try again by itself.";

/** The server understood a request and turned it down, so repeating it would not help. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** One model on the server. Closing it cancels its requests, so no late answer is ever shown. */
export class Connection {
  #closed = new AbortController();

  /** `onOutage` is called when a request fails in a way that time may mend. */
  constructor(model, onOutage) {
    this.model = model;
    this.onOutage = onOutage;
  }

  close() {
    this.#closed.abort();
  }

  async ask(route, body, signal) {
    for await (const answer of this.stream(route, body, signal)) return answer;
  }

  /** The JSON values of an answer, as its lines arrive. Throws a Refusal or an AbortError. */
  async *stream(route, body, signal = this.#closed.signal) {
    const cancelled = AbortSignal.any([signal, this.#closed.signal]);
    let message = UNREACHABLE;
    try {
      const response = await fetch(`api/${route}`, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ model: this.model, ...body }, wellFormed),
        signal: AbortSignal.any([cancelled, AbortSignal.timeout(TIMEOUT_MS)]),
      });
      if (!response.ok) {
        message = FAILED;
        throw await errorOf(response);
      }
      for await (const line of linesOf(response)) {
        cancelled.throwIfAborted();
        yield JSON.parse(line);
      }
    } catch (error) {
      cancelled.throwIfAborted();
      if (error instanceof Refusal) throw error;
      report("server", message);
      this.onOutage();
      throw new DOMException(message, "AbortError");
    }
  }
}

const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

async function errorOf(response) {
  // A model that is not found means that the server was restarted with other models.
  if (response.status >= 500 || response.status === NOT_FOUND) return new Error(response.status);
  return new Refusal((await response.json()).detail, response.status);
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines;
  }
  if (rest) yield rest;
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The server's models, however long it takes to answer. */
export async function waitForModels() {
  for (let delay = FIRST_RETRY_MS; ; delay = Math.min(2 * delay, LONGEST_RETRY_MS)) {
    try {
      const response = await fetch("api/models", { signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (response.ok) {
        report("server");
        return await response.json();
      }
      report("server", FAILED);
    } catch {
      report("server", UNREACHABLE);
    }
    await sleep(delay);
  }
}

/** Run `work`, and show its refusal, if any, until the same part of the page next succeeds. */
export async function reporting(part, work) {
  try {
    await work();
    report(part);
  } catch (error) {
    if (error instanceof Refusal) report(part, `${part} failed: ${error.message}.`);
    else if (error.name !== "AbortError") throw error;
  }
}
