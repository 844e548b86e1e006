(() => {
  "use strict";
  const part = (name) => document.getElementById(`explorer-${name}`);
  const data = JSON.parse(part("data").textContent);

{% include "labels.js" %}

  // Names only ever enter the page as textContent.
  function add(parent, tag, attributes = {}, text = "") {
    const element = document.createElementNS(parent.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return parent.appendChild(element);
  }

  function clear(svg) {
    svg.replaceChildren();
    add(svg, "rect", { class: "paper", width: "100%", height: "100%" });
  }

  function addNumbers(row, numbers) {
    for (const number of numbers) add(row, "td", { class: "n" }, number ?? "–");
  }

  // A linear scale onto [from, to] with a margin, and ticks at round numbers.
  function scale(values, from, to) {
    const least = Math.min(...values);
    const span = Math.max(...values) - least || 1;
    const low = least - 0.08 * span;
    const power = 10 ** Math.floor(Math.log10(span / 5));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= span / 5);
    const ticks = [];
    for (let i = Math.ceil(low / step); i * step <= low + 1.16 * span; i++) {
      ticks.push(Number((i * step).toPrecision(8)));
    }
    return { ticks, at: (value) => from + ((value - low) / (1.16 * span)) * (to - from) };
  }

  function drawLayers(counts, current) {
    const svg = part("layers");
    clear(svg);
    const width = 320 / counts.length;
    const most = Math.max(...counts, 1);
    counts.forEach((count, layer) => {
      const height = (85 * count) / most;
      const x = 5 + (layer + 0.5) * width;
      const shape = { x: x - 0.42 * width, y: 100 - height, width: 0.84 * width, height };
      const bar = add(svg, "rect", { ...shape, class: layer === current ? "current" : "" });
      add(bar, "title", {}, `Layer ${layer}: ${count}`);
      if (counts.length <= 14) add(svg, "text", { x, y: 97 - height }, count);
      // Narrow bars leave room for one count only, above them all.
      else if (layer === current) add(svg, "text", { x: Math.min(Math.max(x, 20), 310), y: 12 }, count);
      if (layer % Math.ceil(counts.length / 14) === 0) add(svg, "text", { x, y: 113 }, layer);
    });
    add(svg, "text", { x: 165, y: 127 }, "Layer");
  }

  function drawAxes(svg, x, y) {
    for (const tick of x.ticks) {
      add(svg, "line", { x1: x.at(tick), x2: x.at(tick), y1: 5, y2: 340 });
      add(svg, "text", { x: x.at(tick), y: 354 }, tick);
    }
    for (const tick of y.ticks) {
      add(svg, "line", { x1: 58, x2: 415, y1: y.at(tick), y2: y.at(tick) });
      add(svg, "text", { x: 54, y: y.at(tick) + 4, class: "end" }, tick);
    }
    add(svg, "text", { x: 236, y: 374 }, data.ratingLabel);
    add(svg, "text", { transform: "translate(11 172) rotate(-90)" }, "Activation");
  }

  // Without room for a name, the dot's tooltip still has it.
  function nameDot(svg, name, x, y, taken) {
    const letters = [...name];
    const label = add(svg, "text", {}, letters.length > 22 ? `${letters.slice(0, 21).join("")}…` : name);
    const free = freePlace(label, { x, y }, taken, 58, 420);
    if (!free) return label.remove();
    label.setAttribute("x", free.x);
    label.setAttribute("y", free.y + 3.5);
  }

  function drawPlot(points) {
    const svg = part("plot");
    clear(svg);
    const x = scale(points.map((point) => point.rating), 58, 415);
    const y = scale(points.map((point) => point.value), 340, 5);
    drawAxes(svg, x, y);
    const dots = points.map((point) => ({ x: x.at(point.rating), y: y.at(point.value), half: 3 }));
    const taken = [...dots];
    points.forEach((point, i) => {
      const dot = add(svg, "circle", { cx: dots[i].x, cy: dots[i].y, r: 4 });
      add(dot, "title", {}, `${point.concept}: ${point.rating}, ${point.value}`);
      nameDot(svg, point.concept, dots[i].x, dots[i].y, taken);
    });
  }

  function showNeuron(attribute, index) {
    const neuron = attribute.neurons[index];
    part("neurons").querySelectorAll("button").forEach((button, i) => {
      button.setAttribute("aria-pressed", i === index);
    });
    drawLayers(attribute.layers, neuron?.layer);
    part("title").textContent = neuron
      ? `Layer ${neuron.layer}, unit ${neuron.unit} against ${attribute.name}`
      : "No neuron varies between the concepts";
    const points = (neuron?.values ?? [])
      .map((value, i) => ({ concept: data.concepts[i], rating: attribute.ratings[i], value }))
      .sort((a, b) => b.rating - a.rating);
    drawPlot(points.filter((point) => point.rating !== null && point.value !== null));
    part("values").replaceChildren();
    for (const point of points) {
      const row = add(part("values"), "tr");
      add(row, "td", {}, point.concept);
      addNumbers(row, [point.rating, point.value]);
    }
  }

  function showAttribute() {
    const attribute = data.attributes[part("attribute").selectedIndex];
    part("verdict").textContent = attribute.verdict;
    part("layer-title").textContent = attribute.layerTitle;
    part("neurons").replaceChildren();
    attribute.neurons.forEach((neuron, index) => {
      const row = add(part("neurons"), "tr");
      add(add(row, "td"), "button", { type: "button" }, `Rank ${neuron.rank}`);
      addNumbers(row, [neuron.layer, neuron.unit, neuron.tau, neuron.q]);
      row.addEventListener("click", () => showNeuron(attribute, index));
    });
    showNeuron(attribute, 0);
  }

  for (const attribute of data.attributes) add(part("attribute"), "option", {}, attribute.name);
  part("attribute").addEventListener("change", showAttribute);
  // After Back, the browser restores the menu without a change event.
  addEventListener("pageshow", showAttribute);
  showAttribute();
})();
