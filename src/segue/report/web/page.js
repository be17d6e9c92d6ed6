// What the page's scripts share: the data, the chosen moment and crisp canvases.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const COLOURS = DATA.colours;
const FONT = getComputedStyle(document.body).fontFamily;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const inkOn = (fill) => (DATA.dark.includes(fill) ? COLOURS.paper : COLOURS.ink);

function clockText(seconds, digits = 2) {
  if (seconds < 60) return `${seconds.toFixed(digits)} s`;
  return new Date(seconds * 1e3 + 0.5).toISOString().slice(seconds < 3600 ? 14 : 11, digits ? 20 + digits : 19);
}

// Each group shows one moment at a time, in all of its sections.
for (const group of DATA.groups) {
  group.moment = 0;
  group.views = [];
  const pickers = all(`[data-group="${group.name}"] .moment`);
  for (const picker of pickers) {
    picker.selectedIndex = 0;
    picker.onchange = () => {
      group.moment = picker.selectedIndex;
      for (const other of pickers) other.selectedIndex = group.moment;
      for (const show of group.views) show();
    };
  }
}

// `build(element, group)` sets up one section, and returns what shows the group's present moment.
function forEachView(selector, build) {
  for (const element of all(selector)) {
    const name = element.closest("[data-group]").dataset.group;
    const group = DATA.groups.find((each) => each.name === name);
    const show = build(element, group);
    group.views.push(show);
    show();
  }
}

// A cleared context that draws in CSS pixels.
function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  return { pen, width, height };
}

for (const sweep of all(".sweep")) {
  sweep.addEventListener("change", ({ target }) => {
    for (const rows of all("tbody", sweep)) rows.hidden = rows.dataset.delay !== target.value;
  });
}
