// What is shown in place of something else: a section's tabs, and the detail of a neuron or a head.

const drawer = document.getElementById("detail");
const chooser = drawer.querySelector("select");
const tabbed = [...document.querySelectorAll("section:has(.tabs)")];

function reveal(element, shown) {
  if (element.hidden === !shown) return;
  element.hidden = !shown;
  // The window may have been resized while it was hidden.
  if (shown && element.offsetParent) element.querySelectorAll(".js-plotly-plot").forEach(Plotly.Plots.resize);
}

function showTabs() {
  for (const section of tabbed) {
    const tabs = [...section.querySelectorAll(".tabs button")];
    const chosen = tabs.find((tab) => tab.value === view.tabs[section.dataset.key]) ?? tabs[0];
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab === chosen);
    for (const figure of section.querySelectorAll("[data-variant]")) {
      reveal(figure, figure.dataset.variant === chosen.value);
    }
  }
}

function showDetail() {
  const detail = page.details.find((each) => each.key === view.detail?.key);
  drawer.hidden = !detail;
  for (const part of drawer.querySelectorAll("[data-detail]")) reveal(part, part.dataset.detail === detail?.key);
  if (!detail) return;
  if (chooser.dataset.key !== detail.key) {
    chooser.dataset.key = detail.key;
    chooser.replaceChildren(...detail.members.map((member, at) => new Option(detail.titles[at], member)));
  }
  chooser.value = view.detail.member;
  drawer.querySelector(".facts").textContent = detail.facts[chooser.selectedIndex];
}

// A trace's `meta` lists its members; each takes up `stride` points, or cells counted row by row.
function openClicked({ points: [{ data, pointNumber }] }) {
  if (!data.meta?.opens) return;
  const place = Array.isArray(pointNumber) ? pointNumber[0] * data.z[0].length + pointNumber[1] : pointNumber;
  change({ detail: { key: data.meta.opens, member: data.meta.members[Math.floor(place / data.meta.stride)] } });
}

for (const section of tabbed) {
  for (const tab of section.querySelectorAll(".tabs button")) {
    tab.addEventListener("click", () => change({ tabs: { ...view.tabs, [section.dataset.key]: tab.value } }));
  }
}
chooser.addEventListener("change", () => change({ detail: { ...view.detail, member: chooser.value } }));
drawer.querySelector("button").addEventListener("click", () => change({ detail: null }));
document.addEventListener("keydown", (event) => event.key === "Escape" && change({ detail: null }));
