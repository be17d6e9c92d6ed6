// The runs' scenes or camera frames, animated on one clock.

const REST_S = 1.8; // the outcome stays up this long before the replay
const TRAIL_S = 6;

function disc(pen, [x, y], radius, fill, edge) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fillStyle = fill;
  pen.fill();
  if (edge) {
    pen.strokeStyle = edge;
    pen.stroke();
  }
}

function drawShapes(pen, shapes, place, scale, colour) {
  for (const [role, radius, ...numbers] of shapes) {
    const fill = role === "robot" ? colour : COLOURS[role];
    if (radius) {
      disc(pen, place(numbers), Math.max(radius * scale, 1), fill);
      continue;
    }
    pen.beginPath();
    for (let i = 0; i < numbers.length; i += 2) pen.lineTo(...place(numbers.slice(i, i + 2)));
    pen.fillStyle = fill;
    pen.fill();
  }
}

// This episode's recent path, with a ring at each seam and a blot at each stop.
function drawTrail(pen, reel, index, place, colour) {
  const first = Math.max(reel.frames.findLastIndex((frame, i) => frame.start && i <= index), 0);
  const since = reel.frames[index].time - TRAIL_S;
  const trail = reel.frames.slice(first, index + 1).filter((frame) => frame.time > since && reel.images[frame.image].spot);
  const spot = (frame) => place(reel.images[frame.image].spot);
  for (const frame of trail) {
    if (frame.phase === "hold" || frame.phase === "wait") disc(pen, spot(frame), 8, COLOURS[frame.phase] + (frame.phase === "hold" ? "55" : ""));
  }
  pen.beginPath();
  for (const frame of trail) pen.lineTo(...spot(frame));
  Object.assign(pen, { strokeStyle: colour, lineWidth: 2, lineJoin: "round" });
  pen.stroke();
  pen.lineWidth = 1.5;
  for (const frame of trail) if (frame.seam) disc(pen, spot(frame), 2.5, COLOURS.paper, colour);
}

function drawStage(canvas, reel, index, colour) {
  const { pen, width, height } = surface(canvas);
  const frame = reel.frames[index];
  const image = reel.images[frame.image];
  const [left, bottom, right, top] = image.view ?? [0, 0, image.element.width, image.element.height];
  const scale = Math.min(width / (right - left), height / (top - bottom));
  const place = ([x, y]) => [width / 2 + (x - (left + right) / 2) * scale, height / 2 - (y - (bottom + top) / 2) * scale];
  if (image.element) {
    if (image.element.width) pen.drawImage(image.element, ...place([left, top]), right * scale, top * scale);
    return;
  }
  const shapes = image.shapes.map((i) => reel.shapes[i]);
  drawShapes(pen, shapes.filter(([role]) => role !== "robot"), place, scale);
  drawTrail(pen, reel, index, place, colour);
  drawShapes(pen, shapes.filter(([role]) => role === "robot"), place, scale, colour);
  if (image.spot && frame.phase !== "run") {
    pen.lineWidth = 2.5;
    disc(pen, place(image.spot), 13, COLOURS[frame.phase] + "30", COLOURS[frame.phase]);
  }
}

// The run so far as a bar: the strategy's colour while it moves, cut at each seam.
function drawStrip(canvas, reel, now, [start, end], colour) {
  const { pen, width, height } = surface(canvas);
  const x = (time) => Math.round(((time - start) / (end - start)) * width);
  pen.fillStyle = COLOURS.floor;
  pen.fillRect(0, 0, width, height);
  reel.frames.forEach((frame, i) => {
    if (frame.time > now || !["run", "hold", "wait"].includes(frame.phase)) return;
    const from = x(frame.time) + (frame.seam ? 1 : 0);
    pen.fillStyle = frame.phase === "run" ? colour : COLOURS[frame.phase];
    pen.fillRect(from, 0, Math.max(x(Math.min(reel.frames[i + 1]?.time ?? end, now)) - from, 0), height);
  });
}

forEachView(".player", (player, group) => {
  const [play, scrub, speed, time] = [".play", ".scrub", ".speed", "output"].map((s) => player.querySelector(s));
  const runs = group.runs.filter((run) => run.reels);
  const stages = all(".stage", player);
  let [now, playing, visible, last] = [0, false, false, 0];

  function draw() {
    const span = group.moments[group.moment];
    scrub.value = now;
    time.value = clockText(Math.min(now, span[1]));
    runs.forEach((run, i) => {
      const [phase, scene, strip] = [".phase", ".scene", ".strip"].map((s) => stages[i].querySelector(s));
      const reel = run.reels[group.moment];
      const index = Math.max(reel.frames.findLastIndex((frame) => frame.time <= now + 1e-4), 0);
      const frame = reel.frames[index];
      phase.textContent = frame.caption;
      Object.assign(phase.style, { background: COLOURS[frame.phase], color: inkOn(frame.phase) });
      drawStage(scene, reel, index, run.colour);
      drawStrip(strip, reel, now, span, run.colour);
    });
  }

  function advance(stamp) {
    if (playing && visible) {
      const [start, end] = group.moments[group.moment];
      now += ((stamp - last) / 1e3) * (now < end ? speed.value : 1);
      if (now > end + REST_S) now = start;
      draw();
    }
    last = stamp;
    requestAnimationFrame(advance);
  }

  function setPlaying(on) {
    playing = on;
    play.textContent = on ? "Pause" : "Play";
  }

  // As many abreast as stay legible, in rows of even length.
  function layOut() {
    const aspects = runs.map(({ reels }) => {
      const { view, element } = reels[group.moment].images[0];
      return (view ? (view[2] - view[0]) / (view[3] - view[1]) : element.width / element.height) || 4 / 3;
    });
    aspects.forEach((aspect, i) => (stages[i].querySelector(".scene").style.aspectRatio = aspect));
    const cards = all(".card", player).length;
    const fit = Math.floor(player.clientWidth / (Math.max(...aspects) > 2 ? 370 : 270)) || 1;
    player.style.setProperty("--columns", Math.ceil(cards / Math.ceil(cards / fit)));
    draw();
  }

  play.onclick = () => setPlaying(!playing);
  scrub.oninput = () => {
    setPlaying(false);
    now = Number(scrub.value);
    draw();
  };
  setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  new IntersectionObserver((seen) => (visible = seen.at(-1).isIntersecting)).observe(player);
  addEventListener("resize", layOut);
  requestAnimationFrame((stamp) => advance((last = stamp)));

  return () => {
    [scrub.min, scrub.max] = group.moments[group.moment];
    now = Number(playing ? scrub.min : scrub.max);
    for (const image of runs.flatMap((run) => run.reels[group.moment].images)) {
      if (image.picture) image.element ??= Object.assign(new Image(), { onload: layOut, src: image.picture });
    }
    layOut();
  };
});
