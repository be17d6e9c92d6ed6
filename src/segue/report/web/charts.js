// The sweep, motion and overview charts, drawn by Plotly.
"use strict";

const QUANTITIES = ["Position", "Velocity", "Acceleration"];
const READINGS = {
  position: "This one is a position target.",
  delta: "This one is a delta, so it is drawn as the velocity, and position is its sum over time.",
  discrete: "This one is discrete, so it has no rates.",
};
const narrow = matchMedia("(max-width: 720px)");

// Plotly reads a few HTML tags, and a name must stay text.
const plain = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const axis = (more) => ({ gridcolor: COLOURS.run, zeroline: false, automargin: true, ticklabelstandoff: 4, ...more });
const label = (text, x, y, more) => ({ text, x, y, xref: "paper", yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false, ...more });

function plot(element, data, layout) {
  const base = {
    font: { family: FONT, size: 12, color: COLOURS.muted },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    hoverlabel: { bgcolor: COLOURS.paper, bordercolor: COLOURS.rule, font: { color: COLOURS.ink } },
    showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
  };
  if (layout.height) element.style.height = `${layout.height}px`;
  Plotly.react(element, data, { ...base, ...layout, height: undefined }, { displayModeBar: false, responsive: true });
}

// The vertical extent of each of `count` rows, with `gap` pixels above each for its heading.
const rowDomain = (row, count, rowHeight, gap) => [1 - (row + 1) / count, 1 - (row + gap / rowHeight) / count];

for (const element of all(".sweep .chart")) {
  const key = element.dataset.plot;
  const [interval, format] = key === "throughput" ? ["throughput_ci95", ".1f"] : ["ci95", ".0%"];
  const results = DATA.sweeps[element.closest(".sweep").dataset.sweep].filter((result) => result[key] !== null);
  const inMs = results.every((result) => result.delay_ms !== null);
  const delay = (result) => (inMs ? result.delay_ms : result.delay);
  const data = [...new Set(results.map((result) => result.strategy))].flatMap((strategy) => {
    const rows = results.filter((result) => result.strategy === strategy).sort((a, b) => a.delay - b.delay);
    const { name, colour } = DATA.looks[strategy];
    const [x, y] = [rows.map(delay), rows.map((result) => result[key])];
    const [low, high] = [0, 1].map((end) => rows.map((result, i) => result[interval]?.[end] ?? y[i]));
    const band = { x: [...x, ...x.toReversed()], y: [...low, ...high.toReversed()], fill: "toself", fillcolor: `${colour}1c` };
    const bars = { array: high.map((end, i) => end - y[i]), arrayminus: low.map((end, i) => y[i] - end), thickness: 1, width: 0, color: colour };
    return [
      { ...band, mode: "none", hoverinfo: "skip", showlegend: false, legendgroup: strategy },
      {
        x, y, name: plain(name), legendgroup: strategy, mode: "lines+markers", error_y: bars, cliponaxis: false,
        line: { color: colour, width: 2.5 }, customdata: low.map((end, i) => [end, high[i]]),
        hovertemplate: `<b>%{y:${format}}</b> (%{customdata[0]:${format}} to %{customdata[1]:${format}})`,
      },
    ];
  });
  plot(element, data, {
    xaxis: axis({ title: { text: `Inference delay (${inMs ? "ms" : "ticks"})` }, tickvals: results[0].clock === "wall" ? undefined : results.map(delay), fixedrange: true }),
    yaxis: axis({ fixedrange: true, ...(key === "throughput" ? { rangemode: "tozero" } : { range: [-0.02, 1.02], tickformat: ".0%" }) }),
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", itemwidth: 30, tracegroupgap: 0 },
    hovermode: "x unified",
    dragmode: false,
  });
}

// The spans of time in which a run held or sent nothing.
function stops({ time, holds, pauses }, period) {
  const spans = [...holds.map((i) => [time[i], time[i] + period]), ...pauses.map((i) => [time[i] + period, time[i + 1] ?? time[i] + period])];
  const joined = [];
  for (const [from, to] of spans.sort((a, b) => a[0] - b[0])) {
    if (joined.length && from <= joined.at(-1)[1] + period / 2) joined.at(-1)[1] = to;
    else joined.push([from, to]);
  }
  return joined;
}

forEachView(".motion", (section, group) => {
  const [element, picker, quantity] = [".curves", ".dimension", ".quantity"].map((s) => section.querySelector(s));
  const widest = group.runs.reduce((a, b) => (b.dimensions.length > a.dimensions.length ? b : a));
  for (const { name } of widest.dimensions) picker.add(new Option(name));
  let picked = false;

  // Until the reader picks one, show the dimension with the highest peaks of acceleration.
  function roughest() {
    const peak = (dim) => (sum, run) => sum + Math.max(0, ...(run.curves[group.moment].dims[dim]?.[2] ?? []).map(Math.abs));
    const peaks = widest.dimensions.map((_, dim) => group.runs.reduce(peak(dim), 0));
    return peaks.indexOf(Math.max(...peaks));
  }

  function draw() {
    if (!picked) picker.selectedIndex = roughest();
    const dim = picker.selectedIndex;
    const { kind } = widest.dimensions[dim];
    const runs = group.runs.filter((run) => dim < run.dimensions.length);
    const columns = kind === "discrete" ? [0] : narrow.matches ? [quantity.selectedIndex] : [0, 1, 2];
    const rowHeight = Math.max(108, 240 / runs.length);
    const layout = { height: runs.length * rowHeight + 64, margin: { l: 36, r: 4, t: 22, b: 42 }, annotations: [], shapes: [] };
    const data = [];
    runs.forEach((run, row) => {
      const curves = run.curves[group.moment];
      const domain = rowDomain(row, runs.length, rowHeight, 26);
      const paused = new Set(curves.pauses);
      const broken = (values) => values.flatMap((value, i) => (paused.has(i) ? [value, null] : [value])); // no line where nothing was sent
      const bottom = row === runs.length - 1;
      layout.annotations.push(label(`<b>${plain(run.name)}</b>`, 0, domain[1], { font: { size: 13, color: run.colour } }));
      columns.forEach((which, column) => {
        const n = (index) => (index ? index + 1 : "");
        const id = n(row * columns.length + column);
        const [xaxis, yaxis, y] = [`x${id}`, `y${id}`, curves.dims[dim][which]];
        const across = [column / columns.length + (column ? 0.045 : 0), (column + 1) / columns.length];
        layout[`xaxis${id}`] = axis({
          domain: across, anchor: yaxis, matches: id ? "x" : undefined, range: [...group.moments[group.moment]],
          showticklabels: bottom, title: bottom ? { text: "Time (s)", standoff: 4 } : undefined, automargin: false,
        });
        layout[`yaxis${id}`] = axis({ domain, anchor: xaxis, matches: row ? `y${n(column)}` : undefined, nticks: 4, fixedrange: true, automargin: false });
        if (!row) layout.annotations.push(label(`<b>${QUANTITIES[which]}</b>`, (across[0] + across[1]) / 2, 1, { xanchor: "center", font: { size: 14, color: COLOURS.ink } }));
        const path = stops(curves, run.period).map(([from, to]) => `M${from},0V1H${to}V0Z`).join("");
        if (path) layout.shapes.push({ type: "path", path, xref: xaxis, yref: `${yaxis} domain`, fillcolor: `${COLOURS.hold}55`, line: { width: 0 }, layer: "below" });
        data.push(
          { x: broken(curves.time), y: broken(y), xaxis, yaxis, mode: "lines", line: { color: run.colour, width: 1.5 }, hovertemplate: "%{y:.4~g} at %{x:.2f} s<extra></extra>" },
          {
            x: curves.seams.map((i) => curves.time[i]), y: curves.seams.map((i) => y[i]), xaxis, yaxis, mode: "markers",
            marker: { size: 5, color: COLOURS.paper, line: { color: COLOURS.ink, width: 1.2 } }, hovertemplate: "Seam: %{y:.4~g} at %{x:.2f} s<extra></extra>",
          },
        );
      });
    });
    section.querySelector(".reading").textContent = READINGS[kind];
    plot(element, data, layout);
  }

  picker.onchange = () => {
    picked = true;
    draw();
  };
  quantity.onchange = narrow.onchange = draw;
  return draw;
});

forEachView(".overview", (element, group) => () => {
  const names = Object.keys(group.runs[0].overview.series).filter((name) =>
    group.runs.some((run) => run.overview.series[name].some((value) => value !== null)));
  const [unit, perUnit] = group.runs[0].overview.time.at(-1) > 300 ? ["min", 60] : ["s", 1];
  const layout = { height: names.length * 92 + 50, margin: { l: 44, r: 8, t: 4, b: 42 }, annotations: [], hovermode: "x" };
  layout.xaxis = axis({ anchor: `y${names.length}`, title: { text: `Time (${unit})` } });
  layout.shapes = group.moments.map(([start, end], i) => {
    const color = i === group.moment ? `${COLOURS.frozen}66` : `${COLOURS.ink}22`;
    return { type: "rect", x0: start / perUnit, x1: end / perUnit, yref: "paper", y0: 0, y1: 1, fillcolor: color, line: { color, width: 1 }, layer: "below" };
  });
  const data = names.flatMap((name, row) => {
    const [id, domain] = [row ? row + 1 : "", rowDomain(row, names.length, 92, 28)];
    layout[`yaxis${id}`] = axis({ domain, rangemode: "tozero", nticks: 3, fixedrange: true });
    layout.annotations.push(label(name, 0, domain[1], { font: { color: COLOURS.ink }, bgcolor: COLOURS.paper }));
    return group.runs.map(({ name: run, colour, overview }) => ({
      x: overview.time.map((time) => time / perUnit), y: overview.series[name], yaxis: `y${id}`, name: plain(run),
      mode: "lines", connectgaps: true, line: { color: colour, width: 1.2 },
    }));
  });
  plot(element, data, layout);
});
