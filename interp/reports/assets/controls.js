// The slider, the buttons, the keys and clicks on curves. Each changes `view` through `change`.

const [slider, play] = ["slider", "play"].map((id) => document.getElementById(id));
const LAST = steps.length - 1;
const PLAY_SECONDS = 12;
let player = null;

function update(changes) {
  Object.assign(view, changes);
  if (page.axis) {
    slider.value = frameAt(steps, view.step);
    slider.setAttribute("aria-valuetext", stepName(view.step));
    document.getElementById("step").textContent = stepName(view.step);
    document.getElementById("log").setAttribute("aria-pressed", view.log);
    document.getElementById("linear").setAttribute("aria-pressed", !view.log);
  }
  showTabs();
  showDetail();
  draw();
}

function change(changes) {
  update(changes);
  saveAddress();
}

function goTo(frame) {
  change({ step: steps[Math.min(Math.max(frame, 0), LAST)] });
}

function pause() {
  clearInterval(player);
  player = null;
  play.textContent = "Play";
}

function listenTo(panel) {
  const plot = panel.plot;
  if (!panel.overSteps) return plot.on("plotly_click", openClicked);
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

function listenToControls() {
  play.addEventListener("click", () => {
    if (player) return pause();
    if (slider.valueAsNumber === LAST) goTo(0);
    play.textContent = "Pause";
    player = setInterval(() => {
      goTo(slider.valueAsNumber + 1);
      if (slider.valueAsNumber === LAST) pause();
    }, Math.min(500, (1000 * PLAY_SECONDS) / steps.length));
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
}

if (page.axis) listenToControls();
window.addEventListener("hashchange", () => update(viewInAddress()));
update(viewInAddress());
