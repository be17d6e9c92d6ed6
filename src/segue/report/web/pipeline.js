// The pipeline's boxes on a canvas that pans and zooms.

const [GUTTER, AXIS, HEADING, STRIP] = [50, 20, 28, 148]; // pixels
const CELL = 26; // a tick this wide has room for its label

function drawAxis(pen, x, [from, to], width, height) {
  const rough = ((to - from) * 80) / width;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = clamp(Math.ceil(-Math.log10(step) - 1e-9), 0, 3);
  for (let i = Math.ceil(from / step); i * step <= to; i++) {
    pen.fillStyle = COLOURS.rule;
    pen.fillRect(Math.round(x(i * step)), AXIS - 4, 1, height);
    pen.fillStyle = COLOURS.muted;
    const text = clockText(i * step, digits);
    pen.fillText(text, Math.min(x(i * step), width - pen.measureText(text).width / 2), 7);
  }
}

function drawBoxes(pen, boxes, x, y, width) {
  for (const [start, end, top, bottom, fill, label] of boxes) {
    const [left, right] = [Math.max(Math.round(x(start)), GUTTER), Math.min(Math.round(x(end)), width)];
    if (right < GUTTER || left > width) continue;
    const size = right - left > 5 ? right - left - 1 : Math.max(right - left, right > GUTTER ? 1 : 0);
    if (fill) {
      pen.fillStyle = COLOURS[fill];
      pen.fillRect(left, y + top, size, bottom - top);
    }
    if (label && size >= CELL - 5 && pen.measureText(label).width < size + 2) {
      pen.fillStyle = fill === "trimmed" ? COLOURS.muted : inkOn(fill);
      pen.fillText(label, left + size / 2, y + (top + bottom) / 2 + 0.5);
    }
  }
}

forEachView(".pipeline", (section, group) => {
  const [canvas, pan, zoom, tip] = ["canvas", ".pan", ".zoom", ".tip"].map((s) => section.querySelector(s));
  const period = Math.min(...group.runs.map((run) => run.period));
  const topOf = (i) => AXIS + i * STRIP + HEADING;
  canvas.style.height = `${AXIS + group.runs.length * STRIP}px`;

  // The sliders are the state: zoom runs from the whole moment down to eight ticks.
  function view() {
    const [start, end] = group.moments[group.moment];
    const closest = Math.min((8 * period) / (end - start), 1);
    const span = (end - start) * closest ** zoom.value;
    const from = start + pan.value * (end - start - span);
    return { from, span, closest, slack: end - start - span, scale: (canvas.clientWidth - GUTTER) / span };
  }

  function draw() {
    const { pen, width, height } = surface(canvas);
    const { from, span, scale } = view();
    const x = (time) => GUTTER + (time - from) * scale;
    Object.assign(pen, { font: `11px ${FONT}`, textAlign: "center", textBaseline: "middle" });
    drawAxis(pen, x, [from, from + span], width, height);
    group.runs.forEach((run, i) => {
      pen.fillStyle = COLOURS.paper;
      pen.fillRect(0, topOf(i) - HEADING + 2, width, HEADING - 4);
      disc(pen, [5, topOf(i) - 13], 5, run.colour);
      Object.assign(pen, { font: `650 14px ${FONT}`, textAlign: "left", fillStyle: COLOURS.ink });
      pen.fillText(run.name, 16, topOf(i) - 12);
      Object.assign(pen, { font: `11px ${FONT}`, fillStyle: COLOURS.muted });
      for (const [lane, [top, bottom]] of Object.entries(DATA.lanes)) pen.fillText(lane, 0, topOf(i) + (top + bottom) / 2);
      pen.textAlign = "center";
      drawBoxes(pen, run.boxes[group.moment], x, topOf(i), width);
    });
  }

  function point({ offsetX, offsetY }) {
    const { from, scale } = view();
    const i = clamp(Math.floor((offsetY - AXIS) / STRIP), 0, group.runs.length - 1);
    const [time, y, near] = [from + (offsetX - GUTTER) / scale, offsetY - topOf(i), 1 / scale];
    const box = group.runs[i].boxes[group.moment].findLast(
      ([start, end, top, bottom]) => start - near <= time && time <= end + near && top - 2 <= y && y <= bottom + 1,
    );
    tip.hidden = !box || offsetX < GUTTER;
    if (tip.hidden) return;
    tip.textContent = box[6];
    tip.style.left = 0;
    tip.style.left = `${Math.min(offsetX + 12, canvas.clientWidth - tip.offsetWidth)}px`;
    tip.style.top = `${offsetY + 16}px`;
  }

  let grabbed = null;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    grabbed = event.clientX;
    point(event);
  };
  canvas.onlostpointercapture = () => (grabbed = null);
  canvas.onpointerleave = ({ pointerType }) => (tip.hidden ||= pointerType === "mouse");
  canvas.onpointermove = (event) => {
    if (grabbed === null) return point(event);
    const { scale, slack } = view();
    if (slack > 0) pan.value = Number(pan.value) - (event.clientX - grabbed) / scale / slack;
    [grabbed, tip.hidden] = [event.clientX, true];
    draw();
  };
  pan.oninput = zoom.oninput = draw;
  addEventListener("resize", draw);

  return () => {
    const [start, end] = group.moments[group.moment];
    const span = Math.max((canvas.clientWidth - GUTTER) / CELL, 44) * period;
    zoom.value = Math.log(Math.min(span / (end - start), 1)) / Math.log(view().closest) || 0;
    pan.value = start > 0 ? 0.5 : 0; // a moment is centred on what it shows
    draw();
  };
});
