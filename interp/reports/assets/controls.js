// The slider, the buttons, the keys and the address bar. Each changes `view` and calls `update`.

const [slider, play] = ["slider", "play"].map((id) => document.getElementById(id));
const LAST = page.steps.length - 1;
const PLAY_SECONDS = 12;
let [drawing, stale, player, saving] = [false, false, null, null];

// Changes that arrive while panels are being drawn are folded into one more round.
async function update(changes = {}) {
  Object.assign(view, changes);
  slider.value = frameAt(page.steps, view.step);
  document.getElementById("step").textContent = stepName(view.step);
  document.getElementById("log").setAttribute("aria-pressed", view.log);
  document.getElementById("linear").setAttribute("aria-pressed", !view.log);
  stale = true;
  if (drawing) return;
  drawing = true;
  document.body.dataset.state = "drawing";
  try {
    while (stale) {
      stale = false;
      for (const panel of panels) await refresh(panel, listenTo);
    }
    document.body.dataset.state = "ready";
  } finally {
    drawing = false;
  }
}

// Browsers limit how often the address may change, so it follows after a pause.
function change(changes) {
  update(changes);
  clearTimeout(saving);
  saving = setTimeout(() => {
    const address = new URLSearchParams({ step: view.step, axis: view.log ? "log" : "linear" });
    if (view.zoom) address.set("zoom", view.zoom.map((end) => +end.toPrecision(6)).join("_"));
    history.replaceState(null, "", `#${address}`);
  }, 200);
}

function viewInAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const zoom = (address.get("zoom") ?? "").split("_").map(Number);
  return {
    step: address.has("step") ? nearestStep(Number(address.get("step"))) : view.step,
    log: address.has("axis") ? address.get("axis") === "log" : view.log,
    zoom: zoom.length === 2 && zoom[0] < zoom[1] && zoom.every(Number.isFinite) ? zoom : null,
  };
}

function nearestStep(target) {
  const distance = (step) => Math.abs(step - target);
  return page.steps.reduce((best, step) => (distance(step) < distance(best) ? step : best));
}

function goTo(frame) {
  change({ step: page.steps[Math.min(Math.max(frame, 0), LAST)] });
}

function listenTo(panel) {
  if (!panel.overSteps) return;
  const plot = panel.plot;
  plot.on("plotly_afterplot", () => moveCursor(panel));
  plot.on("plotly_relayout", (event) => {
    if (!("xaxis.range[0]" in event || "xaxis.range[1]" in event)) return;
    change({ zoom: plot.layout.xaxis.range.map((end) => (view.log ? 10 ** end : end)) });
  });
  plot.on("plotly_doubleclick", () => change({ zoom: null }));
  plot.addEventListener("click", (event) => {
    if (!event.target.closest(".nsewdrag")) return;
    const axis = plot._fullLayout.xaxis;
    pause();
    change({ step: nearestStep(axis.p2d(event.clientX - plot.getBoundingClientRect().left - axis._offset)) });
  });
}

function pause() {
  clearInterval(player);
  player = null;
  play.textContent = "Play";
}

play.addEventListener("click", () => {
  if (player) return pause();
  if (slider.valueAsNumber === LAST) goTo(0);
  play.textContent = "Pause";
  player = setInterval(() => {
    goTo(slider.valueAsNumber + 1);
    if (slider.valueAsNumber === LAST) pause();
  }, Math.min(500, (1000 * PLAY_SECONDS) / page.steps.length));
});

slider.addEventListener("input", () => {
  pause();
  goTo(slider.valueAsNumber);
});

document.addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || event.altKey || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  pause();
  goTo(slider.valueAsNumber + direction * (event.shiftKey ? 10 : 1));
});

for (const id of ["linear", "log"]) {
  document.getElementById(id).addEventListener("click", () => change({ log: id === "log" }));
}

for (const section of document.querySelectorAll("section:has(.tabs)")) {
  const tabs = [...section.querySelectorAll(".tabs button")];
  const choose = (chosen) => {
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab === chosen);
    for (const figure of section.querySelectorAll("[data-variant]")) {
      figure.hidden = figure.dataset.variant !== chosen.value;
      const plot = figure.querySelector(".js-plotly-plot");
      if (plot && !figure.hidden) Plotly.Plots.resize(plot);
    }
  };
  for (const tab of tabs) {
    tab.addEventListener("click", () => {
      choose(tab);
      update();
    });
  }
  choose(tabs[0]);
}

window.addEventListener("hashchange", () => update(viewInAddress()));
update(viewInAddress());
