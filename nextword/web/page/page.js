// Joins the parts of the page to each other, to the controls and to the chosen model.
import { Assistant } from "./assistant.js";
import { drawCurve } from "./curve.js";
import { byId, element } from "./dom.js";
import { Editor } from "./editor.js";
import { Layer } from "./layer.js";
import { showNeighbours } from "./neighbours.js";
import { Popup } from "./popup.js";
import { Proofreading } from "./proofreading.js";
import { Connection, sleep, waitForModels } from "./server.js";
import { load, save } from "./storage.js";
import { Surprise } from "./surprise.js";
import { Writer } from "./writer.js";

const RECONNECT_MS = 2000;

const editor = new Editor(byId("text"));
const underlines = new Layer(byId("underlines"));
const locate = (offset) => underlines.rectangleAt(editor.passages, offset);
const proofreading = new Proofreading(editor, underlines);
const popup = new Popup(byId("popup"), editor.box, locate);
const assistant = new Assistant(editor, popup, proofreading);
const surprise = new Surprise(editor, new Layer(byId("shading")));
const writer = new Writer(byId("generate"), editor, assistant);

let models = [];
let connection = null;
let reconnecting = false;

/** Take the server's list of models, and go on with the saved one if it is there. */
async function connect() {
  models = await waitForModels();
  const names = models.map(({ name }) => name);
  byId("model").replaceChildren(...names.map((name) => element("option", { value: name }, name)));
  byId("model").selectedIndex = Math.max(0, names.indexOf(load("model")));
  if (connection?.model !== byId("model").value) return useModel();
  assistant.use(connection);
  proofreading.reader.resume(0);
  surprise.reader.resume(0);
}

async function reconnect() {
  if (reconnecting) return;
  reconnecting = true;
  await sleep(RECONNECT_MS);
  await connect();
  reconnecting = false;
}

function useModel() {
  const { name, kind, vocabulary, scores, curve } = models[byId("model").selectedIndex];
  const perplexity = scores?.validation?.perplexity;
  const facts = [kind, `vocabulary of ${vocabulary.toLocaleString("en")}`];
  if (perplexity) facts.push(`validation perplexity ${perplexity.toFixed(1)}`);
  byId("about").textContent = facts.join(" · ");
  byId("neighbours").replaceChildren();
  drawCurve(byId("curve"), byId("legend"), curve, perplexity);

  connection?.close();
  connection = new Connection(name, reconnect);
  writer.cancel();
  proofreading.use(byId("proofread").checked ? connection : null);
  surprise.use(byId("surprise").checked ? connection : null);
  assistant.use(connection);
}

/** Keep a control's `property` across reloads. */
function remember(id, property, changed = () => {}) {
  const control = byId(id);
  control[property] = load(id, control[property]);
  control.addEventListener("change", () => {
    save(id, control[property]);
    changed(control[property]);
  });
}

remember("model", "value", useModel);
remember("proofread", "checked", (isOn) => proofreading.use(isOn ? connection : null));
remember("surprise", "checked", (isOn) => surprise.use(isOn ? connection : null));
remember("temperature", "value");

byId("undo").onclick = () => editor.step("undo");
byId("redo").onclick = () => editor.step("redo");
byId("next-finding").onclick = () => assistant.nextFinding();
byId("generate").onclick = () => {
  if (connection) writer.toggle(connection, byId("temperature").valueAsNumber);
};
byId("similar").onsubmit = (event) => {
  event.preventDefault();
  if (connection) showNeighbours(connection, byId("word").value);
};
// The toolbar leaves the focus, and a phone's keyboard, with the editor.
byId("toolbar").addEventListener("mousedown", (event) => {
  if (event.target.closest("button")) event.preventDefault();
});
addEventListener("keydown", (event) => {
  const isLetter = /^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey;
  if (event.key === "F8") assistant.nextFinding();
  else if (isLetter && event.target !== byId("word")) editor.focus(); // no typing goes astray
});

editor.restore();
await connect();
