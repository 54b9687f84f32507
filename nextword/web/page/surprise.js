// Shades each word by how unlikely the model found it, and gives the figure for the caret's word.
import { byId, formatProbability } from "./dom.js";
import { Reader } from "./reader.js";

const DARKEST_NATS = 13; // about 1 in 400,000
const DARKEST_PERCENT = 70;

export class Surprise {
  constructor(editor, layer) {
    this.editor = editor;
    this.reader = new Reader("Shading", editor, () => {
      layer.draw(this.reader.marks.length ? editor.passages : [], this.reader.marks);
      this.#showFigure();
    });
    editor.on("caret", () => this.#showFigure());
  }

  /** Shade with the model of `connection`; or stop, given null. */
  use(connection) {
    const read = async (text, signal) => {
      const { tokens } = await connection.ask("surprise", { text, prose: true }, signal);
      return tokens.map(asMark);
    };
    this.reader.use(connection && read);
  }

  #showFigure() {
    const mark = this.reader.at(this.editor.caret);
    const word = mark && this.editor.text.slice(mark.start, mark.end).trim();
    byId("figure").textContent = word ? `“${word}”: ${mark.figure}` : "";
  }
}

function asMark({ start, end, logprob, unknown }) {
  if (unknown) return { start, end, kind: "unknown", figure: "unknown to the model" };
  const nats = -(logprob ?? -Infinity);
  const strength = Math.round(DARKEST_PERCENT * Math.min(1, nats / DARKEST_NATS) ** 2);
  return { start, end, kind: "known", strength, figure: formatProbability(Math.exp(-nats)) };
}
