// Draws the panels for `view`. Those on screen come first; the rest follow once the view is still.

const STILL_MS = 200;
const figures = new Map([...document.querySelectorAll("figure.panel")].map((f) => [f.dataset.key, f]));
const panels = [
  ...page.panels,
  ...page.details.flatMap((detail) => detail.panels.map((panel) => ({ ...panel, detail }))),
].map((panel) => {
  const element = figures.get(panel.key);
  return { ...panel, element, plot: element.querySelector(".plot"), axis: null, frame: null };
});
let [drawing, changedAt] = [false, 0];

function config(panel) {
  return {
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    showTips: false,
    modeBarButtons: [["toImage"]],
    toImageButtonOptions: { format: "svg", filename: panel.key.replace(/[^\w.]+/g, "-") },
    doubleClick: panel.overSteps ? false : "reset",
  };
}

function figureOf(panel) {
  const { data, layout } = structuredClone(panel.figure);
  layout.template = page.template;
  for (const track of panel.tracks) data[track.trace][track.attribute] = frameOf(track, panel.frame);
  if (panel.overSteps) {
    Object.assign(layout.xaxis, stepAxis());
    layout.yaxis.fixedrange = true;
    for (const trace of data) trace.x = Array.from(trace.x, placed);
    for (const shape of layout.shapes ?? []) {
      if (shape.xref !== "paper") [shape.x0, shape.x1] = [shape.x0, shape.x1].map(placed);
    }
  }
  return { data, layout, config: config(panel) };
}

function moveCursor(panel) {
  if (!panel.overSteps || !panel.plot._fullLayout) return;
  const { xaxis, yaxis } = panel.plot._fullLayout;
  panel.cursor ??= panel.plot.appendChild(document.createElement("div"));
  const x = xaxis.d2p(placed(view.step));
  panel.cursor.className = "cursor";
  panel.cursor.hidden = !(page.dated && x >= 0 && x <= xaxis._length);
  panel.cursor.style.cssText = `left:${xaxis._offset + x}px;top:${yaxis._offset}px;height:${yaxis._length}px`;
}

const wantedAxis = (panel) => (panel.overSteps ? JSON.stringify([view.log, view.zoom]) : "none");
const wantedFrame = (panel) =>
  panel.detail ? panel.detail.members.indexOf(view.detail.member) : frameAt(panel.steps, view.step);
const isStale = (panel) =>
  !panel.element.closest("[hidden]") && (panel.axis !== wantedAxis(panel) || panel.frame !== wantedFrame(panel));

function isOnScreen(panel) {
  const { top, bottom } = panel.element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// Lines and dots move without the axes and the legend being drawn again, which is most of a restyle.
function moveInPlace(panel) {
  const traces = [...new Set(panel.tracks.map((track) => track.trace))];
  const data = traces.map(() => ({}));
  for (const track of panel.tracks) data[traces.indexOf(track.trace)][track.attribute] = frameOf(track, panel.frame);
  const atOnce = { mode: "immediate", transition: { duration: 0 }, frame: { duration: 0, redraw: false } };
  return Plotly.animate(panel.plot, { data, traces }, atOnce);
}

// Brings one panel up to date, doing only what has changed.
async function refresh(panel) {
  const [first, axis] = [panel.axis === null, wantedAxis(panel)];
  const whole = panel.axis !== axis || panel.detail;
  [panel.axis, panel.frame] = [axis, wantedFrame(panel)];
  if (first) await Promise.all(panel.tracks.map(unpack));
  if (whole) {
    await Plotly.react(panel.plot, figureOf(panel));
  } else if (panel.plot.data.every((trace) => trace.type === "scatter")) {
    await moveInPlace(panel);
  } else {
    const traces = [...new Set(panel.tracks.map((track) => track.trace))];
    const update = {};
    for (const track of panel.tracks) {
      update[track.attribute] ??= traces.map(() => undefined);
      update[track.attribute][traces.indexOf(track.trace)] = frameOf(track, panel.frame);
    }
    await Plotly.restyle(panel.plot, update, traces);
  }
  if (first) listenTo(panel);
  moveCursor(panel);
  if (panel.steps.length) {
    panel.element.querySelector(".at").textContent = `at ${stepName(panel.steps[panel.frame])}`;
  }
}

// The body's state is "drawing" until all on screen is right, then "usable", and then "ready".
async function draw() {
  changedAt = performance.now();
  document.body.dataset.state = "drawing";
  panels.forEach(moveCursor);
  if (drawing) return;
  drawing = true;
  try {
    for (let stale; (stale = panels.filter(isStale)).length; ) {
      const urgent = stale.filter(isOnScreen);
      document.body.dataset.state = urgent.length ? "drawing" : "usable";
      // All on screen change before the next paint, since painting after each would cost as much again.
      if (urgent.length) await Promise.all(urgent.map(refresh));
      else if (performance.now() - changedAt > STILL_MS) await refresh(stale[0]);
      await new Promise((resume) => setTimeout(resume, urgent.length ? 0 : 4));
    }
    document.body.dataset.state = "ready";
  } finally {
    drawing = false;
  }
}
