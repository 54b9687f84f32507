// Users' text and the model's words reach the page only as text nodes, never as markup.
import { drawCurve } from "./curve.js";

const $ = (id) => document.getElementById(id);
const text = $("text");
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\u3001-\u303f\uff00-\uffef]/u;
const HALF_TYPED = /(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{M}'’]){1,60}$/u;

let models = [];
let offer = { words: [], chosen: 0 };
let composing = false;
let writing = null;

const model = () => models[$("model").selectedIndex];
const byCharacter = () => model().tokenizer.startsWith("char");

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function hint(message) {
  return element("p", { className: "hint" }, message);
}

function bar(word, label, share, onclick) {
  const button = element("button", { onclick }, element("span", {}, word), element("small", {}, label));
  button.style.setProperty("--amount", `${100 * share}%`);
  return button;
}

// A new request to a route cancels the one before, so a late answer never lands on newer text.
const pending = {};
function cancel(route) {
  pending[route]?.abort();
}
async function post(route, body) {
  cancel(route);
  pending[route] = new AbortController();
  const response = await fetch(`api/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ model: model().name, ...body }),
    signal: pending[route].signal,
  });
  if (!response.ok) throw new Error((await response.json()).detail);
  $("problem").textContent = "";
  return response;
}
const ask = async (route, body) => (await post(route, body)).json();

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError") $("problem").textContent = event.reason.message;
});

// The line up to the caret, which is what the model predicts from.
function lineSoFar() {
  return [...text.value.slice(0, text.selectionStart).split("\n").pop()].slice(-1000).join("");
}

// Through the browser's own editing, so that undo works.
function replace(start, end, replacement) {
  text.focus();
  text.setSelectionRange(start, end);
  document.execCommand("insertText", false, replacement);
}

async function suggest() {
  offer = { words: [], chosen: 0 };
  const line = lineSoFar();
  const prefix = byCharacter() ? "" : (line.match(HALF_TYPED)?.[0] ?? "");
  const { candidates } = await ask("predict", { text: line.slice(0, line.length - prefix.length), prefix, top: 6 });
  offer = { words: candidates.map(({ word }) => word), chosen: 0, prefix };
  const bars = candidates.map(({ word, prob }, n) =>
    bar(word, `${(100 * prob).toFixed(1)}%`, prob / candidates[0].prob, () => accept(n)));
  $("suggestions").replaceChildren(...(bars.length ? bars : [hint("No known word begins like that.")]));
  choose(0);
}

function choose(n) {
  offer.chosen = n;
  [...$("suggestions").children].forEach((node, at) => node.setAttribute("aria-current", at === n));
}

function accept(n) {
  if (!offer.words.length) return;
  const caret = text.selectionStart;
  const word = offer.words[n];
  const before = text.value.slice(0, caret);
  if (byCharacter() || UNSPACED.test(word)) return replace(caret, caret, word === "▁" ? " " : word);
  if (offer.prefix) return replace(caret, caret, `${word.slice(offer.prefix.length)} `);
  const closing = model().tokenizer.startsWith("words") && /^[,.;:!?)]+$/.test(word);
  if (closing) return replace(before.replace(/ +$/, "").length, caret, `${word} `);
  replace(caret, caret, `${/(^|[\s("“‘])$/.test(before) ? "" : " "}${word} `);
}

async function shade() {
  const characters = [...text.value]; // the server's offsets count code points
  const { tokens } = await ask("surprise", { text: text.value });
  let done = 0;
  const nodes = tokens.flatMap(({ start, end, logprob, unknown }) => {
    const title = unknown ? "unknown word" : `${(100 * Math.exp(logprob ?? -99)).toPrecision(2)}% likely`;
    const span = element("span", { title, className: unknown ? "unknown" : "" }, characters.slice(start, end).join(""));
    span.style.setProperty("--amount", unknown ? 0 : 0.8 * Math.min(1, -(logprob ?? -99) / 13) ** 1.5);
    const gap = characters.slice(done, start).join("");
    done = end;
    return [gap, span];
  });
  $("shaded").replaceChildren(...nodes, characters.slice(done).join(""));
}

async function proofread() {
  const characters = [...text.value];
  const offset = (at) => characters.slice(0, at).join("").length;
  $("findings").replaceChildren(hint("Reading…"));
  const { errors } = await ask("check", { text: text.value });
  const rows = errors.map(({ start, end, word, corrections }) => {
    const buttons = corrections.slice(0, 3).map((correction, n) => {
      const onclick = () => {
        replace(offset(start), offset(end), correction.word);
        return proofread();
      };
      return element("button", { onclick, className: n ? "" : "primary" }, correction.word);
    });
    return element("div", { className: "controls" }, element("del", {}, word), "→", ...buttons);
  });
  $("findings").replaceChildren(...(rows.length ? rows : [hint("Nothing looks wrong.")]));
}

async function generate() {
  if (writing) return cancel("generate");
  writing = $("generate").textContent;
  $("generate").textContent = "Stop";
  text.readOnly = true;
  try {
    text.setSelectionRange(text.value.length, text.value.length);
    const request = { prompt: lineSoFar(), temperature: Number($("temperature").value), max_length: 60 };
    const reader = (await post("generate", request)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      text.value += lines.map((line) => JSON.parse(line).text).join("");
      text.scrollTop = text.scrollHeight;
    }
    text.value += "\n";
  } finally {
    $("generate").textContent = writing;
    text.readOnly = false;
    writing = null;
    edited();
  }
}

async function nearest(word) {
  $("word").value = word;
  try {
    const { neighbours } = await ask("similar", { word, top: 6 });
    const bars = neighbours.map((n) => bar(n.word, n.cosine.toFixed(2), n.cosine, () => nearest(n.word)));
    $("neighbours").replaceChildren(...bars);
  } catch (error) {
    if (error.name !== "AbortError") $("neighbours").replaceChildren(hint(error.message));
  }
}

let shading;
function edited() {
  if (composing) return; // pinyin that is still being typed is not text yet
  cancel("check");
  $("findings").replaceChildren(hint("Press Proofread, then pick a correction to make it."));
  clearTimeout(shading);
  shading = setTimeout(shade, 150);
  suggest();
}

function showModel() {
  const { kind, vocabulary, scores, curve } = model();
  const perplexity = scores?.validation?.perplexity;
  const facts = [kind, `${vocabulary.toLocaleString()} words`, perplexity && `perplexity ${perplexity.toFixed(1)}`];
  $("about").textContent = facts.filter(Boolean).join(" · ");
  $("neighbours").replaceChildren();
  drawCurve($("curve"), $("legend"), curve);
  edited();
}

text.addEventListener("input", edited);
text.addEventListener("click", suggest);
text.addEventListener("compositionstart", () => (composing = true));
text.addEventListener("compositionend", () => {
  composing = false;
  edited();
});
text.addEventListener("keyup", (event) => {
  const moved = /^(Arrow(Left|Right)|Home|End|Page)/.test(event.key) || (/^Arrow/.test(event.key) && !offer.words.length);
  if (moved && !composing) suggest();
});
text.addEventListener("keydown", (event) => {
  const count = offer.words.length;
  if (event.isComposing || event.keyCode === 229 || event.shiftKey || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") {
    cancel("predict");
    offer = { words: [], chosen: 0 };
    $("suggestions").replaceChildren();
  }
  if (!count || text.readOnly || text.selectionStart !== text.selectionEnd) return;
  const atEnd = text.selectionStart === text.value.length; // elsewhere, arrows move the caret
  if (event.key === "Tab") accept(offer.chosen);
  else if (event.key === "ArrowDown" && atEnd) choose((offer.chosen + 1) % count);
  else if (event.key === "ArrowUp" && offer.chosen) choose(offer.chosen - 1);
  else return;
  event.preventDefault();
});
$("generate").onclick = generate;
$("check").onclick = proofread;
$("model").onchange = showModel;
$("similar").onsubmit = (event) => {
  event.preventDefault();
  nearest($("word").value);
};
addEventListener("resize", () => drawCurve($("curve"), $("legend"), model()?.curve));

models = await (await fetch("api/models")).json();
$("model").append(...models.map(({ name }) => element("option", {}, name)));
showModel();
