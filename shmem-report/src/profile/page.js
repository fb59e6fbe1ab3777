// Draws page.html from the Profile of merge.rs. Names from the program only ever become text nodes.
"use strict";
const profile = JSON.parse(document.getElementById("data").textContent);
const { cells } = profile;

function scaled(value, base, units) {
  let power = 0;
  for (; value >= base && power < units.length - 1; power++) value /= base;
  return `${+value.toFixed(value < 100 ? 1 : 0)} ${units[power]}`;
}
const bytes = (count) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const time = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
const number = (count) => count.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const sum = (values) => values.reduce((a, b) => a + b, 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), 0);

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// A column has a title and a `value` to sort by. One with no `show` is text, and a `bar` is drawn to scale.
function table(id, rows, columns, sortedBy) {
  const element = document.getElementById(id);
  element.replaceChildren();
  const head = add(add(element, "thead"), "tr");
  for (const column of columns) {
    const heading = add(head, "th");
    heading.className = column.show ? "" : "text";
    if (column.title === sortedBy) heading.ariaSort = column.show ? "descending" : "ascending";
    add(heading, "button", column.title).onclick = () => table(id, rows, columns, column.title);
  }
  const key = columns.find((column) => column.title === sortedBy);
  const byText = new Intl.Collator("en", { numeric: true }).compare;
  if (key) rows.sort((a, b) => (key.show ? key.value(b) - key.value(a) : byText(key.value(a), key.value(b))));
  const fullBars = columns.map((column) => column.bar && most(rows.map(column.value)));
  const body = add(element, "tbody");
  for (const row of rows) {
    const line = add(body, "tr");
    columns.forEach((column, index) => {
      const value = column.value(row);
      const cell = add(line, "td", column.show ? column.show(value, row) : value);
      cell.className = column.bar ? "bar" : column.show ? "" : "text";
      if (column.bar) cell.style.setProperty("--share", percent(value / (fullBars[index] || 1)));
    });
  }
}

const SIZE = 580, MARGIN = 58, SIDE = SIZE - MARGIN - 10, STEP = SIDE / cells.length;

function drawAxes(pen) {
  // Draws along the top edge, and again along the left one.
  function label(text, position, distance) {
    pen.fillText(text, MARGIN + position, MARGIN - distance);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText(text, -MARGIN - position, MARGIN - distance);
    pen.restore();
  }
  pen.font = "12px system-ui, sans-serif";
  pen.textAlign = "center";
  pen.fillStyle = pen.strokeStyle = "#566072";
  const every = 2 ** Math.max(0, Math.ceil(Math.log2(32 / STEP)));
  for (let index = 0; index < cells.length; index += every) {
    label(cells[index].label.match(/\d+/)[0], (index + 0.5) * STEP, 7);
  }
  const starts = cells.flatMap((cell, index) => (cell.host === cells[index - 1]?.host ? [] : [index]));
  let labelledTo = -Infinity;
  starts.forEach((start, index) => {
    const from = start * STEP, to = (starts[index + 1] ?? cells.length) * STEP;
    pen.lineWidth = starts.length > 16 ? 0.25 : 0.7;
    pen.strokeRect(MARGIN + from, MARGIN, to - from, SIDE);
    pen.strokeRect(MARGIN, MARGIN + from, SIDE, to - from);
    const whole = cells[start].host_name.split(".")[0], name = whole.length > 18 ? `…${whole.slice(-17)}` : whole;
    const half = pen.measureText(name).width / 2 + 4, middle = (from + to) / 2;
    if (middle - half < labelledTo || middle + half > SIDE + 10) return;
    label(name, middle, 28);
    labelledTo = middle + half;
  });
}

// Colours follow a logarithmic scale, down to the largest value over `range`.
function heatMap(id, field, show, verb, hue, range) {
  const section = document.getElementById(id), canvas = section.querySelector("canvas");
  const output = section.querySelector("output"), [low, ramp, high] = section.querySelector(".scale").children;
  const values = cells.flatMap((cell) => cell[field]).filter((value) => value > 0);
  const top = most(values), least = values.reduce((a, b) => Math.min(a, b), top);
  const bottom = Math.min(Math.max(least, top / range), top / 10);
  const colour = (level) => `hsl(${hue} 75% ${93 - 65 * level}%)`;
  const zoom = 2;
  canvas.width = canvas.height = SIZE * zoom;
  const pen = canvas.getContext("2d"), edge = (index) => Math.round((MARGIN + index * STEP) * zoom);
  cells.forEach((cell, row) =>
    cell[field].forEach((value, column) => {
      if (value === 0) return;
      pen.fillStyle = colour(Math.max(0, Math.log(value / bottom) / Math.log(top / bottom)));
      pen.fillRect(edge(column), edge(row), edge(column + 1) - edge(column), edge(row + 1) - edge(row));
    }),
  );
  pen.scale(zoom, zoom);
  drawAxes(pen);
  [low.textContent, high.textContent] = top ? [`≤ ${show(Math.ceil(bottom))}`, show(top)] : ["", ""];
  ramp.style.background = top ? `linear-gradient(to right, ${[0, 0.5, 1].map(colour)})` : "";

  const describe = (row, column) => `${cells[row].label} ${verb} ${cells[column].label}: ${show(cells[row][field][column])}`;
  const topRow = cells.findIndex((cell) => cell[field].includes(top));
  const atRest = top ? `Most: ${describe(topRow, cells[topRow][field].indexOf(top))}` : "None";
  output.textContent = atRest;
  canvas.onmouseleave = () => (output.textContent = atRest);
  canvas.onmousemove = (event) => {
    const at = (offset) => Math.floor(((offset * SIZE) / canvas.clientWidth - MARGIN) / STEP);
    const row = at(event.offsetY), column = at(event.offsetX);
    output.textContent = cells[row] && cells[column] ? describe(row, column) : atRest;
  };
}

document.title = document.getElementById("title").textContent = `Profile of ${profile.program}`;
for (const note of profile.notes) add(document.getElementById("notes"), "p", note);
const crossing = (cell) => sum(cell.bytes.filter((_, column) => cells[column].host !== cell.host));
for (const [name, value] of Object.entries({
  PEs: number(profile.pes),
  Hosts: number(profile.hosts),
  Time: time(profile.elapsed),
  "In the library": percent(profile.library_time / profile.total_time),
  "Puts, gets and atomics": bytes(sum(cells.flatMap((cell) => cell.bytes))),
  "Of these, between hosts": bytes(sum(cells.map(crossing))),
  "Peak heap per PE": bytes(profile.peak_heap),
})) {
  const fact = add(document.getElementById("facts"), "div");
  add(fact, "dt", name);
  add(fact, "dd", value);
}

const routine = { title: "Routine", value: (row) => row.routine };
const measures = [
  { title: "Share of all time", value: (row) => row.time / profile.total_time, show: percent, bar: true },
  { title: "Time", value: (row) => row.time, show: time },
  { title: "Calls", value: (row) => row.calls, show: number },
  { title: "Per call", value: (row) => row.time / row.calls, show: time },
  { title: "Bytes", value: (row) => row.bytes, show: (count) => (count ? bytes(count) : "") },
  { title: "Longest on", value: (row) => row.worst_time, show: (longest, row) => `PE ${row.worst_pe}: ${time(longest)}` },
];
table("sites", profile.sites, [routine, { title: "Site", value: (row) => row.site }, ...measures], "Time");
table("routines", profile.routines, [routine, ...measures], "Time");

table("threads", profile.threads.map((thread, index) => ({ ...thread, index })), [
  { title: "Thread", value: (thread) => thread.index, show: number },
  { title: "Time", value: (thread) => thread.time, show: time },
  { title: "In the library", value: (thread) => thread.library_time / (thread.time || 1), show: percent, bar: true },
  { title: "The profiler took", value: (thread) => thread.overhead, show: time },
]);

const sizeRange = (index) => (index < 2 ? bytes(index) : `${bytes(2 ** (index - 1))} to under ${bytes(2 ** index)}`);
table("sizes", profile.sizes.flatMap((calls, index) => (calls ? [{ index, calls }] : [])), [
  { title: "Size", value: (row) => row.index, show: sizeRange },
  { title: "Calls", value: (row) => row.calls, show: number },
  { title: "Share of calls", value: (row) => row.calls / sum(profile.sizes), show: percent, bar: true },
]);

const withBlame = cells.map((cell, index) => ({ ...cell, blame: sum(cells.map((waiter) => waiter.waits[index])) }));
table("pes", withBlame, [
  { title: "PE", value: (cell) => cell.label },
  { title: "Host", value: (cell) => cell.host_name },
  { title: "Others waited", value: (cell) => cell.blame, show: time, bar: true },
  { title: "In the library", value: (cell) => cell.library_time / (cell.total_time || 1), show: percent, bar: true },
], "Others waited");

const measure = document.querySelector("select");
measure.onchange = () => heatMap("traffic", measure.value, measure.value === "bytes" ? bytes : number, "to", 215, 1000);
measure.onchange();
heatMap("waits", "waits", time, "for", 16, 20);
