// Draws each panel for the page's `view`: its step, and the scale and zoom of the step axis.

const page = JSON.parse(document.getElementById("data").textContent);
const view = { step: page.steps.at(-1), log: page.logAxis, zoom: null };

const figures = [...document.querySelectorAll("figure.panel")];
const panels = page.panels.map((panel) => {
  const element = figures.find((figure) => figure.dataset.key === panel.key);
  return { ...panel, element, plot: element.querySelector(".plot"), drawnFor: null, frame: null };
});

const CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  showTips: false,
  modeBarButtons: [["toImage"]],
};

// A logarithmic axis has no 0, so step 0 is drawn here, left of the first positive step.
const ZERO = panels
  .filter((panel) => panel.overSteps)
  .flatMap((panel) => panel.figure.data.map((trace) => trace.x.find((step) => step > 0)))
  .reduce((least, step) => (step < least ? step : least), Math.max(page.span[1], 1)) / 2;

const placed = (step) => (view.log && step === 0 ? ZERO : step);
const stepName = (step) =>
  page.dated ? `${page.unit} ${step.toLocaleString("en")}` : `an unknown ${page.unit}`;

function stepAxis() {
  const [first, last] = view.zoom ?? page.span;
  const ends = view.log ? [first, last].map((step) => Math.log10(Math.max(step, ZERO))) : [first, last];
  const pad = view.zoom ? 0 : (ends[1] - ends[0]) * 0.01 || 1;
  const axis = { type: view.log ? "log" : "linear", range: [ends[0] - pad, ends[1] + pad] };
  Object.assign(axis, { autorange: false, tickformat: ",~r", hoverformat: ",.12~r" });
  if (view.log) {
    const multiples = ends[1] - ends[0] > 2.5 ? [1] : [1, 2, 5];
    const round = Array.from({ length: 16 }, (_, power) => multiples.map((m) => m * 10 ** power));
    const ticks = [ZERO, ...round.flat().filter((step) => step >= 2 * ZERO)];
    const visible = ticks.filter((step) => step >= first && step <= last);
    if (visible.length > 1) axis.tickvals = ticks;
    axis.tickformat = axis.hoverformat;
    axis.labelalias = { [ZERO.toLocaleString("en")]: "0" };
  }
  return axis;
}

function figureOf(panel) {
  const { data, layout } = structuredClone(panel.figure);
  layout.template = page.template;
  if (panel.overSteps) {
    Object.assign(layout.xaxis, stepAxis());
    layout.yaxis.fixedrange = true;
    for (const trace of data) trace.x = trace.x.map(placed);
    for (const shape of layout.shapes ?? []) {
      if (shape.xref !== "paper") [shape.x0, shape.x1] = [shape.x0, shape.x1].map(placed);
    }
  }
  for (const track of panel.tracks) data[track.trace][track.attribute] = frameOf(track, panel.frame);
  return { data, layout, config: { ...CONFIG, doubleClick: panel.overSteps ? false : "reset" } };
}

function moveCursor(panel) {
  const { xaxis, yaxis } = panel.plot._fullLayout;
  panel.cursor ??= panel.plot.appendChild(document.createElement("div"));
  const x = xaxis.d2p(placed(view.step));
  panel.cursor.className = "cursor";
  panel.cursor.hidden = !(page.dated && x >= 0 && x <= xaxis._length);
  panel.cursor.style.cssText = `left:${xaxis._offset + x}px;top:${yaxis._offset}px;height:${yaxis._length}px`;
}

// Brings one panel up to date, doing only what has changed.
async function refresh(panel, whenFirstDrawn) {
  if (panel.element.hidden) return;
  const wanted = panel.overSteps ? JSON.stringify([view.log, view.zoom]) : "view";
  const frame = frameAt(panel.steps, view.step);
  const [first, moved] = [panel.drawnFor === null, frame !== panel.frame];
  panel.frame = frame;
  if (first) await Promise.all(panel.tracks.map(unpack));
  if (panel.drawnFor !== wanted) {
    panel.drawnFor = wanted;
    await Plotly.react(panel.plot, figureOf(panel));
  } else if (moved && panel.tracks.length) {
    const traces = [...new Set(panel.tracks.map((track) => track.trace))];
    const update = {};
    for (const track of panel.tracks) {
      update[track.attribute] ??= traces.map(() => undefined);
      update[track.attribute][traces.indexOf(track.trace)] = frameOf(track, frame);
    }
    await Plotly.restyle(panel.plot, update, traces);
  }
  if (first) whenFirstDrawn(panel);
  if (panel.overSteps) moveCursor(panel);
  if (panel.tracks.length) {
    panel.element.querySelector(".at").textContent = `at ${stepName(panel.steps[frame])}`;
  }
}
