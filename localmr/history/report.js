"use strict";
// Text from the run reaches the page only through textContent and fillText.
const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const tip = document.getElementById("tip");
const INK = "#616e7c", RULE = "#e4e7eb", RED = "#c81e1e", BLUE = "#2b6cb0";
const PHASES = {
  start: "#cbd2d9", read: "#a3c9f0", map: BLUE, sort: "#f0b429", combine: "#c2559c",
  spill: "#de7219", fetch: "#5fd0c8", merge: "#7b61c9", reduce: "#2f9e55", write: "#9bd08a",
};
const MARGIN = 128;

const number = (n) => n.toLocaleString("en-US");
const seconds = (s) => (s < 1 ? `${+(s * 1000).toFixed(1)} ms` : `${+s.toFixed(2)} s`);
function bytes(n) {
  const step = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${+(n / 1024 ** step).toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}
const largest = (values) => values.reduce((a, b) => Math.max(a, b || 0), 0);

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function section(parent, title, hint) {
  const box = add(parent, "section");
  add(box, "h2", title);
  if (hint) add(box, "p", hint, "quiet");
  return box;
}

function table(parent, headings, rows, className) {
  const element = add(parent, "table", "", className);
  [headings, ...rows].forEach((cells, row) => {
    const line = add(element, "tr");
    for (const cell of cells) add(line, row ? "td" : "th", cell);
  });
}

// `draw(pen, width)` paints the canvas; `describe(x, y, width)` gives the hover text.
function chart(parent, height, draw, describe) {
  const canvas = add(parent, "canvas");
  canvas.style.height = `${height}px`;
  canvas.redraw = () => {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
    draw(pen, canvas.clientWidth);
  };
  canvas.addEventListener("mousemove", (event) => {
    const text = describe(event.offsetX, event.offsetY, canvas.clientWidth);
    tip.textContent = text || "";
    tip.style.display = text ? "block" : "none";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4))}px`;
  });
  canvas.addEventListener("mouseleave", () => (tip.style.display = "none"));
  return canvas;
}

const redraw = () => document.querySelectorAll("canvas").forEach((canvas) => canvas.redraw());

function box(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

function label(pen, text, x, y, align = "left", colour = INK) {
  Object.assign(pen, { fillStyle: colour, textAlign: align });
  pen.fillText(text, x, y);
}

// The timeline and the usage charts share one zoomable range of time.
let view = [0, data.end.time];
const xOf = (time, width) => MARGIN + ((time - view[0]) / (view[1] - view[0])) * (width - MARGIN);
const timeAt = (x, width) => view[0] + ((x - MARGIN) / (width - MARGIN)) * (view[1] - view[0]);

function timeAxis(pen, width, height) {
  const rough = (view[1] - view[0]) / 8, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  for (let tick = Math.ceil(view[0] / step); tick * step < view[1] - step / 3; tick++) {
    box(pen, RULE, xOf(tick * step, width), 0, 1, height);
    label(pen, seconds(tick * step), xOf(tick * step, width), height + 10, "center");
  }
}

function zoomable(canvas) {
  let from = null;
  canvas.style.cursor = "crosshair";
  canvas.addEventListener("mousedown", (event) => (from = event.offsetX));
  canvas.addEventListener("mouseup", ({ offsetX }) => {
    if (from !== null && Math.abs(offsetX - from) > 4) {
      const ends = [from, offsetX].sort((a, b) => a - b);
      view = ends.map((x) => Math.max(0, timeAt(x, canvas.clientWidth)));
      if (view[1] - view[0] < 1e-4) view[1] = view[0] + 1e-4;
      redraw();
    }
    from = null;
  });
  canvas.addEventListener("dblclick", () => ((view = [0, data.end.time]), redraw()));
}

const nameOf = (attempt) => (data.stages.length > 1 ? `stage ${attempt.stage + 1} ` : "") + attempt.name;

function describeAttempt(attempt) {
  const totals = new Map();
  for (const [phase, start, end] of attempt.spans) totals.set(phase, (totals.get(phase) || 0) + end - start);
  return [
    `${nameOf(attempt)}${attempt.speculative ? " (backup)" : ""}: ${attempt.status} after ${seconds(attempt.end - attempt.start)}`,
    attempt.problem?.slice(0, 400),
    [...totals].map(([phase, time]) => `${phase} ${seconds(time)}`).join(", "),
    attempt.peak_memory && `CPU ${seconds(attempt.cpu_seconds)}, peak memory ${bytes(attempt.peak_memory)}`,
    ...Object.entries(attempt.counters).map(([name, n]) => `${name}  ${number(n)}`),
  ].filter(Boolean).join("\n");
}

function drawAttempt(pen, attempt, x, y, height) {
  const left = x(attempt.start), width = Math.max(0.6, x(attempt.end) - left);
  const usual = attempt.kind in PHASES ? PHASES[attempt.kind] : PHASES.sort;
  const detailed = width > 8 && attempt.spans.length > 0, won = attempt.status === "succeeded";
  box(pen, detailed ? PHASES.start : won ? usual : "#f5c2c2", left, y, width > 3 ? width - 1 : width, height);
  for (const [phase, start, end] of detailed ? attempt.spans : []) {
    box(pen, PHASES[phase] || INK, x(start), y, x(end) - x(start), height);
  }
  if (attempt.lost) box(pen, "#ffffffa0", left, y, width, height);
  if (!won || attempt.speculative) {
    pen.setLineDash(attempt.speculative ? [4, 3] : []);
    Object.assign(pen, { strokeStyle: won ? "#000" : RED, lineWidth: 2 });
    pen.strokeRect(left + 1, y + 1, Math.max(1, width - 2), height - 2);
  }
  if (height > 14 && pen.measureText(attempt.name).width + 12 < width) {
    const start = Math.max(left, MARGIN) + 4;
    box(pen, "#ffffffe0", start, y + height / 2 - 7, pen.measureText(attempt.name).width + 4, 14);
    label(pen, attempt.name, start + 2, y + height / 2 + 1, "left", "#1f2933");
  }
}

function timeline() {
  const parent = section(main, "Timeline", "Hover for details. Drag across to zoom; double-click to go back.");
  const legend = add(parent, "p", "", "legend");
  const keys = Object.entries(PHASES).map(([name, colour]) => [name, `background:${colour}`]);
  keys.push(["failed or killed", `border:2px solid ${RED}`], ["backup", "border:2px dashed #000"], ["output lost", "background:#b0c8e2"]);
  for (const [name, style] of keys) {
    const entry = add(legend, "span");
    add(entry, "i").style.cssText = style;
    entry.append(name);
  }
  const lanes = [...new Map(data.attempts.map((a) => [a.worker, a])).values()]
    .sort((a, b) => a.node - b.node || a.worker - b.worker);
  const laneOf = new Map(lanes.map((lane, position) => [lane.worker, position]));
  const pitch = Math.max(3, Math.min(34, Math.floor(640 / lanes.length))), height = pitch * lanes.length;
  zoomable(chart(parent, height + 22, (pen, width) => {
    timeAxis(pen, width, height);
    lanes.forEach(({ node, worker }, position) => {
      const first = node !== lanes[position - 1]?.node, y = position * pitch;
      if (first) box(pen, RULE, 0, y, width, 1), label(pen, `node ${node}`, 0, y + Math.max(7, pitch / 2));
      if (pitch > 11) label(pen, `worker ${worker}`, MARGIN - 8, y + pitch / 2, "right");
    });
    pen.rect(MARGIN, 0, width, height);
    pen.clip();
    const gap = Math.floor(pitch / 8), x = (time) => xOf(time, width);
    for (const attempt of data.attempts.filter((a) => a.end >= view[0] && a.start <= view[1])) {
      drawAttempt(pen, attempt, x, laneOf.get(attempt.worker) * pitch + gap + 1, pitch - 2 * gap - 1);
    }
    for (const loss of data.losses) {
      lanes.forEach((lane, at) => lane.node === loss.node && box(pen, RED, x(loss.time) - 1, at * pitch, 3, pitch));
    }
  }, (x, y, width) => {
    const time = timeAt(x, width), slack = timeAt(x + 1, width) - time, lane = lanes[Math.floor(y / pitch)];
    const hit = data.attempts.find((a) => a.worker === lane?.worker && a.start - slack <= time && time <= a.end + slack);
    return x >= MARGIN && hit && describeAttempt(hit);
  }));
}

// `level(before, sample)` is what an attempt used between two of its [time, CPU, memory] samples.
function usageChart(parent, name, level, show) {
  const height = 60;
  let totals = [];
  zoomable(chart(parent, height + 24, (pen, width) => {
    totals = new Array(Math.ceil(width) + 1).fill(0);
    for (const attempt of data.attempts) {
      let before = [0, 0, 0];
      for (const sample of attempt.usage || []) {
        const [from, to] = [before, sample].map(([time]) => xOf(attempt.start + time, width));
        for (let x = Math.max(MARGIN, Math.floor(from)); x < Math.min(width, to) && to > from; x++) {
          totals[x] += level(before, sample) * (Math.min(x + 1, to) - Math.max(x, from));
        }
        before = sample;
      }
    }
    const top = largest(totals) || 1;
    timeAxis(pen, width, height);
    totals.forEach((total, x) => box(pen, "#7fa8d4", x, height, 1, (-total / top) * height));
    label(pen, name, 0, height / 2);
    label(pen, show(top), MARGIN - 8, 7, "right");
  }, (x, _, width) => x >= MARGIN && `${seconds(timeAt(x, width))}: ${show(totals[Math.floor(x)] || 0)}`));
}

function matrix(parent, stage) {
  const reduces = stage.fetched.length, left = 74, height = Math.min(220, 34 * reduces);
  const top = largest(stage.fetched.map((row) => largest(row || [])));
  const hint = `Maps across, reducers down. The darkest is ${bytes(top)}.`;
  chart(section(parent, "Bytes from each map to each reducer", hint), height + 20, (pen, width) => {
    const across = (width - left) / stage.maps, down = height / reduces, gap = +(Math.min(across, down) > 8);
    stage.fetched.forEach((row, reduce) => {
      if (down > 12 || reduce % Math.ceil(reduces / 8) === 0) label(pen, `reduce ${reduce}`, 0, Math.max(7, (reduce + 0.5) * down));
      (row || []).forEach((size, map) => {
        const colour = size ? `hsl(211 60% ${93 - (size / top) * 58}%)` : "#f5f7fa";
        box(pen, colour, left + map * across, reduce * down, gap ? across - 1 : Math.max(1, across), gap ? down - 1 : Math.max(1, down));
      });
    });
    label(pen, "map 0", left, height + 11);
    if (stage.maps > 1) label(pen, `map ${stage.maps - 1}`, width, height + 11, "right");
  }, (x, y, width) => {
    const map = Math.floor(((x - left) / (width - left)) * stage.maps), reduce = Math.floor((y / height) * reduces);
    const size = stage.fetched[reduce]?.[map];
    return size !== undefined && `map ${map} to reduce ${reduce}: ${bytes(size)}`;
  });
}

function partitions(parent, { records }) {
  const top = largest(records), height = 130;
  chart(section(parent, "Records in each partition", `The largest has ${number(top)}.`), height + 20, (pen, width) => {
    const across = width / records.length;
    records.forEach((count, at) => {
      box(pen, PHASES.reduce, at * across, height, Math.max(1, across * 0.85), (-(count || 0) / (top || 1)) * height);
      if (at % Math.ceil(30 / across) === 0) label(pen, at, Math.max(4, (at + 0.42) * across), height + 11, "center");
    });
  }, (x, _, width) => {
    const at = Math.floor((x / width) * records.length);
    return `partition ${at}: ${records[at] == null ? "not finished" : `${number(records[at])} records`}`;
  });
}

function page() {
  const { run, end, attempts } = data;
  document.title = `${run.job}: localmr report`;
  add(main, "h1", `${run.job} ${end.status} ${end.status === "failed" ? "after" : "in"} ${seconds(end.time)}`);
  add(main, "p", `${run.started}; ${number(attempts.length)} attempts; engine ${run.engine}; memory budget ${bytes(run.memory)}`, "quiet");
  if (end.error) add(main, "div", end.error, "note failure");
  if (data.advice) add(main, "div", `Advice: ${data.advice}`, "note");
  timeline();
  const usage = section(main, "CPU and memory of the running tasks");
  usageChart(usage, "CPU", (a, b) => Math.min(64, (b[1] - a[1]) / Math.max(0.01, b[0] - a[0])), (n) => `${n.toFixed(1)} cores`);
  usageChart(usage, "resident", (_, b) => b[2], bytes);
  data.stages.forEach((stage, position) => {
    if (!stage.records.some((count) => count !== null)) return;
    if (data.stages.length > 1) add(main, "h1", `Stage ${position + 1}`);
    const columns = add(main, "div", "", "columns");
    matrix(columns, stage);
    partitions(columns, stage);
    const groups = stage.groups.map(([key, size, partition]) => [key, number(size), partition]);
    table(section(columns, "Largest groups"), ["first key", "records", "partition"], groups);
  });
  const columns = add(main, "div", "", "columns");
  const counters = Object.entries(end.counters || {}).map(([name, n]) => [name, number(n)]);
  if (counters.length) table(section(columns, "Counters"), ["counter", "value"], counters);
  const troubled = attempts.filter((attempt) => attempt.problem);
  if (troubled.length) {
    const rows = troubled.slice(0, 100).map((a) => [nameOf(a), a.lost ? "output lost" : a.status, a.problem.split("\n")[0]]);
    table(section(columns, `Attempts that did not count (${number(troubled.length)})`), ["attempt", "end", "cause"], rows, "prose");
  }
  redraw();
  addEventListener("resize", redraw);
}

page();
