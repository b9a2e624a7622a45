// From an answer of /predict to elements. Whatever a user or a model wrote only ever becomes a text node.

export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

const styled = (made, style) => (Object.assign(made.style, style), made);
const scrolling = (child) => element("div", { className: "wide", tabIndex: 0 }, child);
const captioned = (caption, ...children) => element("figure", {}, ...children, element("figcaption", {}, caption));
const large = (text) => element("p", { className: "large", dir: "auto" }, text);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const clock = (seconds) => `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`;

export function table(columns, rows) {
  const row = (cells, name) => element("tr", {}, ...cells.map((cell) => element(name, { dir: "auto" }, cell)));
  return scrolling(element("table", {}, row(columns, "th"), ...rows.map((cells) => row(cells, "td"))));
}

function bars(pairs, format = percent) {
  const cells = pairs.flatMap(([label, share]) => [
    element("span", { dir: "auto" }, String(label)),
    styled(element("div", { className: "bar" }), { width: `${100 * Math.max(0, share)}%` }),
    element("span", {}, format(share)),
  ]);
  return element("div", { className: "bars" }, ...cells);
}

// Offsets count characters, where JavaScript's strings count an emoji twice.
function marked(text, spans, colour) {
  const letters = [...text], prose = element("p", { className: "prose", dir: "auto" });
  let reached = 0;
  for (const span of spans) {
    const label = span.label === undefined ? [] : [element("small", {}, span.label)];
    const mark = element("mark", {}, letters.slice(span.start, span.end).join(""), ...label);
    prose.append(letters.slice(reached, span.start).join(""), styled(mark, { background: colour(span) }));
    reached = span.end;
  }
  prose.append(letters.slice(reached).join(""));
  return prose;
}

function shares(words) {
  const most = Math.max(1e-9, ...words.map((word) => Math.abs(word.share)));
  const each = words.map(({ word, share }) => {
    const background = `hsl(${share > 0 ? 208 : 28} 90% 60% / ${(0.75 * Math.abs(share)) / most})`;
    return styled(element("span", { className: "scored", title: percent(share) }, word), { background });
  });
  return captioned("Blue words speak for the answer, and orange ones against it.", element("div", { dir: "auto" }, ...each));
}

function surprisals(words) {
  const each = words.map(({ word, surprisal }) => {
    const scored = element("span", { className: "scored" }, word, element("small", {}, surprisal.toFixed(1)));
    return styled(scored, { background: `hsl(28 95% 60% / ${Math.min(1, surprisal / 24)})` });
  });
  return captioned("Each word's surprisal, in bits.", element("div", { dir: "auto" }, ...each));
}

// An arc is one level above the highest of those within it.
function tree({ words, text }) {
  const ruler = Object.assign(element("canvas").getContext("2d"), { font: "15px system-ui, sans-serif" });
  const middles = [];
  let width = 0;
  for (const word of words) {
    const room = Math.max(50, ruler.measureText(word.form).width, 7 * word.deprel.length) + 14;
    middles.push(width + room / 2);
    width += room;
  }
  const arcs = words.flatMap((word, to) => (word.head > 0 ? [{ from: word.head - 1, to, label: word.deprel }] : []));
  const [left, right] = [Math.min, Math.max].map((end) => (arc) => end(arc.from, arc.to));
  arcs.sort((a, b) => right(a) - left(a) - (right(b) - left(b)));
  for (const [i, arc] of arcs.entries()) {
    const within = arcs.slice(0, i).filter((other) => left(other) < right(arc) && right(other) > left(arc));
    arc.level = 1 + Math.max(0, ...within.map((other) => other.level));
  }
  const base = 26 * (1 + Math.max(0, ...arcs.map((arc) => arc.level))) + 10;
  const tip = (x) => shape("path", { class: "head", d: `M${x},${base} l-3,-7 h6 z` });
  const label = (x, y, name) => shape("text", { class: "relation", x, y }, name === "_" ? "" : name);
  const lines = [], labels = [];
  for (const { from, to, level, label: name } of arcs) {
    const way = Math.sign(to - from), [a, b, top] = [middles[from] + (way * 18) / (level + 1), middles[to], base - 26 * level];
    const d = `M${a},${base} V${top + 8} q0,-8 ${8 * way},-8 H${b - 8 * way} q${8 * way},0 ${8 * way},8 V${base}`;
    lines.push(shape("path", { d }), tip(b));
    labels.push(label((a + b) / 2, top - 3, name));
  }
  for (const [i, word] of words.entries()) {
    const x = middles[i];
    if (word.head === 0) lines.push(shape("path", { d: `M${x},16 V${base}` }), tip(x)), labels.push(label(x, 12, word.deprel));
    labels.push(shape("text", { x, y: base + 18 }, word.form));
    labels.push(shape("text", { class: "tag", x, y: base + 35 }, word.upos === "_" ? "" : word.upos));
  }
  return scrolling(shape("svg", { width, height: base + 42, role: "img", "aria-label": `The tree of: ${text}` }, ...lines, ...labels));
}

function ink(strokes) {
  const [xs, ys] = [0, 1].map((axis) => strokes.flat().map((point) => point[axis]));
  const [x, y] = [Math.min(...xs), Math.min(...ys)], [width, height] = [Math.max(...xs) - x, Math.max(...ys) - y];
  const edge = Math.max(width, height, 1e-6) / 20, viewBox = `${x - edge} ${y - edge} ${width + 2 * edge} ${height + 2 * edge}`;
  const paths = strokes.map((stroke) => shape("path", { d: `M${stroke.join(" L")}` }));
  return shape("svg", { class: "ink", viewBox, role: "img", "aria-label": "Handwriting" }, ...paths);
}

// By what the answer holds, so that a task from another package is shown too if it answers alike.
export function view(answer, input, labels) {
  const hue = (span) => `hsl(${(208 + 137 * labels.indexOf(span.label)) % 360} 80% 85%)`;
  const why = answer.words?.length ? [shares(answer.words)] : [];
  if (answer.sentences) return answer.sentences.map(tree);
  if (answer.spans) return [marked(answer.text, answer.spans, hue)];
  if (answer.labels) return [bars(answer.labels.map((label, i) => [label, answer.confidences[i]])), ...why];
  if ("value" in answer) return [large(String(+answer.value.toPrecision(5))), ...why];
  if (answer.words) return [surprisals(answer.words)];
  if (answer.segments?.length) return [table(["Time", "Text"], answer.segments.map((own) => [clock(own.start), own.text]))];
  if (answer.tree) return [bars([[answer.label, answer.confidence]]), element("p", {}, answer.tree)];
  if (answer.cosines) return [bars(Object.entries(answer.cosines), (cosine) => cosine.toFixed(2))];
  if (answer.strokes?.length) return [ink(answer.strokes)];
  if (answer.vector) return [large(`A vector of ${answer.vector.length} numbers`)];
  if ("start" in answer) return [bars([[answer.answer, answer.confidence]]), marked(input[1], [answer], () => "#fbd0ac")];
  return [large(String(answer.text ?? answer.answer ?? "") || "(nothing)")];
}
