// The learning curve: training loss as a line, validation cost as a dot for each pass.

function shape(tag, attributes, label = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = label;
  return node;
}

export function drawCurve(svg, legend, curve) {
  svg.style.display = curve ? "" : "none";
  legend.textContent = "Only a neural model, served from its run's folder, has one.";
  if (!curve) return;
  const losses = curve.training_loss;
  const costs = curve.validation_perplexity.map(([step, perplexity]) => [step, Math.log(perplexity)]);
  const points = [...losses, ...costs];
  const steps = Math.max(...points.map(([step]) => step));
  const low = Math.floor(Math.min(...points.map(([, loss]) => loss)));
  const high = Math.max(low + 1, Math.ceil(Math.max(...points.map(([, loss]) => loss))));
  const { width, height } = svg.getBoundingClientRect();
  const x = (step) => 30 + ((width - 40) * step) / steps;
  const y = (loss) => 8 + ((height - 16) * (high - loss)) / (high - low);

  svg.replaceChildren(
    ...[low, (low + high) / 2, high].flatMap((loss) => [
      shape("line", { x1: x(0), x2: x(steps), y1: y(loss), y2: y(loss) }),
      shape("text", { x: 0, y: y(loss) + 4 }, loss.toFixed(1)),
    ]),
    shape("polyline", { points: losses.map(([step, loss]) => `${x(step)},${y(loss)}`).join(" ") }),
    ...costs.map(([step, cost]) => shape("circle", { cx: x(step), cy: y(cost), r: 4 })),
  );
  legend.textContent =
    `Nats a token over ${steps.toLocaleString()} steps. The line is the training loss, ` +
    "which a sampled softmax lowers; each dot is the exact cost on held-out text.";
}
