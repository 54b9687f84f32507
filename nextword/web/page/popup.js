// The list that opens at the caret.
import { byId, element, hint } from "./dom.js";

const GAP = 4; // pixels between the line of text and the list

export class Popup {
  options = [];
  chosen = 0;
  #justClicked = false;

  /** `locate(offset)` gives the place on the screen of an offset into the text. */
  constructor(node, box, locate) {
    this.node = node;
    this.box = box;
    this.locate = locate;
    node.parentNode.addEventListener("mousedown", (event) => this.#pressed(event));
    visualViewport.addEventListener("resize", () => this.node.hidden || this.#place());
  }

  /** Options are `{label, detail, pick}`. The `note` is a line of text above them. */
  show(offset, options, note) {
    this.offset = offset;
    this.options = options;
    this.rows = options.map(({ label, detail = "", pick }, n) => {
      // What opens after a click may lie under the pointer, so a double click picks only once.
      const onclick = (event) => event.detail > 1 || pick();
      const parts = [element("span", {}, label), element("small", {}, detail)];
      return element("div", { id: `option-${n}`, role: "option", onclick }, ...parts);
    });
    this.node.replaceChildren(...(note ? [hint(note)] : []), ...this.rows);
    this.node.hidden = !(options.length || note);
    this.choose(0);
    if (!this.node.hidden) this.#place();
  }

  hide() {
    this.show(0, []);
  }

  choose(index) {
    this.chosen = index % this.options.length || 0;
    for (const [n, row] of this.rows.entries()) row.ariaSelected = n === this.chosen;
    this.box.setAttribute("aria-activedescendant", this.rows[this.chosen]?.id ?? "");
  }

  /** Scroll just enough to show the line at `offset`, with `room` pixels below it. */
  reveal(offset, room = 0) {
    const line = this.locate(offset);
    const top = Math.max(visualViewport.offsetTop, byId("toolbar").offsetHeight);
    const bottom = visualViewport.offsetTop + visualViewport.height;
    const hiddenBelow = Math.max(0, line.bottom + room + 2 * GAP - bottom);
    scrollBy(0, Math.min(hiddenBelow, line.top - top - GAP));
  }

  #place() {
    const line = this.locate(this.offset);
    const sheet = this.node.parentNode.getBoundingClientRect();
    const left = Math.min(line.left - sheet.left, sheet.width - this.node.offsetWidth);
    this.node.style.left = `${Math.max(0, left)}px`;
    this.node.style.top = `${line.bottom - sheet.top + GAP}px`;
    // A writer who has scrolled away from the caret is not pulled back.
    const isInView = line.bottom > 0 && line.top < innerHeight;
    if (isInView) this.reveal(this.offset, this.node.offsetHeight);
  }

  /** A press on the list keeps the caret, and the second half of a double click selects nothing. */
  #pressed(event) {
    const isInside = this.node.contains(event.target);
    if (event.detail <= 1) this.#justClicked = isInside;
    if (isInside || this.#justClicked) event.preventDefault();
  }
}
