// The learning curve, in perplexity on a log scale: training as a line, validation as dots.

const PLOT = { left: 40, right: 262, top: 10, bottom: 138 }; // in the units of the SVG's viewBox
const TICKS = [0, 1 / 3, 2 / 3, 1];

const rounded = (value) => value.toLocaleString("en", { maximumSignificantDigits: 2 });

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);

/** `perplexity` is the figure in the page's header, if there is one. */
export function drawCurve(svg, legend, curve, perplexity) {
  const losses = curve?.training_loss ?? [];
  const epochs = curve?.validation_perplexity.filter(([, value]) => value) ?? [];
  const points = [...losses, ...epochs.map(([step, value]) => [step, Math.log(value)])];
  svg.toggleAttribute("hidden", !points.length);
  legend.textContent = "Only a neural model, served from its run’s folder, has one.";
  if (!points.length) return;

  const steps = Math.max(...points.map(([step]) => step));
  const low = Math.min(...points.map(([, loss]) => loss)) - 0.1;
  const high = Math.max(...points.map(([, loss]) => loss)) + 0.1;
  const x = (step) => PLOT.left + ((PLOT.right - PLOT.left) * step) / steps;
  const y = (loss) => PLOT.top + ((PLOT.bottom - PLOT.top) * (high - loss)) / (high - low);
  const axes = TICKS.flatMap((share) => {
    const loss = low + share * (high - low);
    const step = Math.round(share * steps);
    return [
      shape("line", { x1: PLOT.left, x2: PLOT.right, y1: y(loss), y2: y(loss) }),
      label(PLOT.left - 5, y(loss) + 3, "end", rounded(Math.exp(loss))),
      label(x(step), PLOT.bottom + 14, "middle", step.toLocaleString("en")),
    ];
  });
  const dots = epochs.map(([step, value]) => {
    const title = shape("title", {}, `Step ${step}: perplexity ${value.toFixed(1)}`);
    return shape("circle", { cx: x(step), cy: y(Math.log(value)), r: 3.5 }, title);
  });
  svg.replaceChildren(
    ...axes,
    label(x(steps / 2), PLOT.bottom + 28, "middle", "training step"),
    shape("polyline", { points: losses.map(([step, loss]) => `${x(step)},${y(loss)}`).join(" ") }),
    ...dots,
  );
  legend.textContent = describe(epochs, perplexity);
}

function describe(epochs, perplexity) {
  const sentences = ["The line is training perplexity, which a sampled softmax understates."];
  if (epochs.length) {
    const values = epochs.map(([, value]) => value.toFixed(1)).join(", ");
    sentences.push(`The dots are validation perplexity after each epoch: ${values}.`);
  }
  if (perplexity) sentences.push(`The header’s ${perplexity.toFixed(1)} is the epoch in use.`);
  return sentences.join(" ");
}
