// The words whose vectors are nearest to a given one.
import { byId, element, hint } from "./dom.js";
import { Refusal } from "./server.js";

const TOP = 8;
let pending = new AbortController();

export async function showNeighbours(connection, word) {
  const list = byId("neighbours");
  pending.abort();
  pending = new AbortController();
  byId("word").value = word;
  try {
    const { neighbours } = await connection.ask("similar", { word, top: TOP }, pending.signal);
    const buttons = neighbours.map((neighbour) => {
      const onclick = () => showNeighbours(connection, neighbour.word);
      const cosine = element("small", {}, neighbour.cosine.toFixed(2));
      return element("button", { onclick }, element("span", {}, neighbour.word), cosine);
    });
    list.replaceChildren(...buttons);
  } catch (error) {
    if (error instanceof Refusal) list.replaceChildren(hint(error.message));
    else if (error.name !== "AbortError") throw error;
  }
}
