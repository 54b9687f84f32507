// Users' text and the model's words reach the page only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const hint = (message) => element("p", { className: "hint" }, message);

/** A probability as a percentage or, where that would round to nothing, as odds. */
export function formatProbability(probability) {
  if (probability >= 0.01) return `${Math.round(100 * probability)}%`;
  if (probability < 1e-9) return "under 1 in a billion";
  return `1 in ${(1 / probability).toLocaleString("en", { maximumSignificantDigits: 2 })}`;
}

const problems = new Map();

/** Show what is wrong with one part of the page, or clear it if there is no `message`. */
export function report(part, message) {
  if (message) problems.set(part, message);
  else problems.delete(part);
  byId("problem").textContent = [...new Set(problems.values())].join(" ");
}
