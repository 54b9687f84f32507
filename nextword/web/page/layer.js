// An invisible copy of the text that lies behind the text box, and carries marks on its words.
import { element } from "./dom.js";
import { sharedEnds } from "./offsets.js";
import { marksByPassage } from "./passages.js";

export class Layer {
  #drawn = []; // a description of what each child node shows

  constructor(node) {
    this.node = node;
    node.append(element("span", {}, "\n")); // gives a last, empty line its height
  }

  /** Marks are `{start, end, kind, strength}`, in order. Only changed passages are redrawn. */
  draw(passages, marks) {
    const parts = marksByPassage(passages, marks).map((own, n) => {
      const { text } = passages[n];
      // Whole lines make a block, which the browser can lay out apart from the rest.
      const isBlock = text.endsWith("\n") && (n === 0 || passages[n - 1].text.endsWith("\n"));
      const looks = own.map(({ start, end, kind, strength }) => [start, end, kind, strength]);
      return { tag: isBlock ? "div" : "span", text, marks: own, key: `${isBlock}${looks}:${text}` };
    });
    const keys = parts.map(({ key }) => key);
    const { head, tail } = sharedEnds(this.#drawn, keys);
    const children = [...this.node.children];
    const next = children[this.#drawn.length - tail];
    for (const child of children.slice(head, this.#drawn.length - tail)) child.remove();
    for (const part of parts.slice(head, parts.length - tail)) next.before(drawPassage(part));
    this.#drawn = keys;
  }

  /** Where on the screen the character at `offset` begins. */
  rectangleAt(passages, offset) {
    const index = passages.findIndex(({ end }) => offset < end);
    const child = index < 0 ? this.node.lastChild : this.node.children[index];
    const texts = document.createTreeWalker(child, NodeFilter.SHOW_TEXT);
    let rest = index < 0 ? 0 : offset - passages[index].start;
    while (rest >= texts.nextNode().length) rest -= texts.currentNode.length;
    const range = new Range();
    range.setStart(texts.currentNode, rest);
    range.setEnd(texts.currentNode, rest + 1);
    return range.getClientRects()[0] ?? child.getBoundingClientRect();
  }
}

function drawPassage({ tag, text, marks }) {
  const node = element(tag, {});
  let done = 0;
  for (const { start, end, kind, strength } of marks) {
    if (start < done) continue;
    const mark = element("mark", { className: kind }, text.slice(start, end));
    if (strength !== undefined) mark.style.setProperty("--strength", `${strength}%`);
    node.append(text.slice(done, start), mark);
    done = end;
  }
  node.append(text.slice(done));
  return node;
}
