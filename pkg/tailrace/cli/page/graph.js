"use strict";
// Each open group is laid out on its own, so the work depends on what is shown and not on the size of the graph.
// Names from the model only ever go into textContent.

const MOST_CHILDREN = 40, MOST_MATCHES = 50, PADDING = 14, HEADER = 26, LINE = 15;
const byId = (id) => document.getElementById(id);
const nodes = JSON.parse(byId("data").textContent);
const view = { x: 0, y: 0, scale: 1 };
let selected = null;

function buildTree() {
  const root = { label: "", children: [], scopes: new Map(), open: true };
  for (const node of nodes) {
    let group = root;
    for (const label of node.path) {
      if (!group.scopes.has(label)) {
        group.scopes.set(label, { label, children: [], scopes: new Map() });
        group.children.push(group.scopes.get(label));
      }
      group = group.scopes.get(label);
    }
    group.children.push(node);
  }
  return tidy(root, true);
}

// Joins a scope to its only child, and cuts a long list of children into runs.
function tidy(item, isRoot) {
  if (!item.children) return Object.assign(item, { count: 1, seconds: item.seconds || 0 });
  item.children = item.children.map((child) => tidy(child, false));
  if (item.children.length === 1 && !isRoot) {
    const [only] = item.children;
    return only.children ? Object.assign(only, { label: `${item.label}/${only.label}` }) : only;
  }
  while (item.children.length > MOST_CHILDREN) item.children = inRuns(item.children);
  return adopt(item);
}

function inRuns(items) {
  const size = Math.min(MOST_CHILDREN, Math.ceil(Math.sqrt(items.length)) + 4), runs = [];
  const short = (item) => item.first || item.label || item.name.split("/").pop();
  for (let start = 0; start < items.length; start += size) {
    const children = items.slice(start, start + size), first = short(children[0]), end = children.at(-1);
    const last = end.last || short(end);
    runs.push(children.length > 1 ? adopt({ label: `${first} … ${last}`, first, last, children }) : end);
  }
  return runs;
}

function adopt(group) {
  Object.assign(group, { count: 0, seconds: 0, edges: new Map() });
  group.children.forEach((child, position) => {
    Object.assign(child, { parent: group, position });
    group.count += child.count;
    group.seconds += child.seconds;
    if (child.kind === "missing") group.kind = "missing";
  });
  return group;
}

function lineage(item) {
  return item.parent ? [...lineage(item.parent), item] : [item];
}

// An edge is drawn in the innermost group that holds both of its ends.
function placeEdges() {
  for (const node of nodes) node.users = [];
  for (const node of nodes) {
    for (const source of node.inputs.map((index) => nodes[index])) {
      const from = lineage(source), to = lineage(node), depth = from.findIndex((item, i) => item !== to[i]);
      source.users.push(node);
      from[depth - 1].edges.set(`${from[depth].position} ${to[depth].position}`, [from[depth], to[depth]]);
    }
  }
}

const clipped = (text) => (text.length > 44 ? `${text.slice(0, 20)}…${text.slice(-23)}` : text);
const inUnits = (seconds) => (seconds < 1e-3 ? [seconds * 1e6, "µs"] : [seconds * 1e3, "ms"]);

function duration({ seconds }) {
  const [number, unit] = inUnits(seconds);
  return `${Number(number.toPrecision(3))} ${unit}, ${Math.round((100 * seconds) / root.seconds)}%`;
}

function linesOf(item) {
  const time = item.seconds ? duration(item) : "";
  if (item.children) return [`+ ${item.label}`, `${item.count} nodes`, time].filter(Boolean).map(clipped);
  const lines = item.kind === "port" ? [item.name, item.op] : [item.op, item.name.split("/").pop()];
  return [lines[0], lines[1] === lines[0] ? "" : lines[1], item.shapes, time].filter(Boolean).map(clipped);
}

function measure(item) {
  if (!item.open) {
    item.lines = linesOf(item);
    item.width = 24 + Math.max(...item.lines.map((line, i) => line.length * (i ? 6.3 : 8)));
    item.height = 10 + LINE * item.lines.length;
    return;
  }
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 22, ranksep: 26, marginx: PADDING, marginy: PADDING });
  for (const child of item.children) {
    measure(child);
    graph.setNode(String(child.position), { width: child.width, height: child.height });
  }
  for (const [from, to] of item.edges.values()) graph.setEdge(String(from.position), String(to.position), {});
  dagre.layout(graph);
  item.lines = [clipped(`− ${item.label}`)];
  item.width = Math.max(graph.graph().width, 24 + 8 * item.lines[0].length);
  item.height = graph.graph().height + HEADER;
  const shift = (item.width - graph.graph().width) / 2;
  for (const child of item.children) {
    const centre = graph.node(String(child.position));
    Object.assign(child, { x: centre.x + shift - child.width / 2, y: centre.y + HEADER - child.height / 2 });
  }
  item.routes = graph.edges().map((edge) => {
    const bends = graph.edge(edge).points.slice(1, -1), ends = [graph.node(edge.v), graph.node(edge.w)];
    return [port(ends[0], bends[0]), ...bends, port(ends[1], bends.at(-1))].map(({ x, y }) => [x + shift, y + HEADER]);
  });
}

// Edges meet a box at its top or bottom, so that none passes behind its neighbours.
function port(box, toward) {
  const reach = box.width / 2 - 10;
  return { x: box.x + reach * Math.tanh((toward.x - box.x) / (3 * reach)), y: box.y + (Math.sign(toward.y - box.y) * box.height) / 2 };
}

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function curve(points) {
  const bends = points.slice(1, -1).map(([x, y], i) => `Q${x} ${y} ${(x + points[i + 2][0]) / 2} ${(y + points[i + 2][1]) / 2}`);
  return `M${points[0].join(" ")}${bends.join("")}L${points.at(-1).join(" ")}`;
}

function drawItem(item, parent) {
  const element = add(parent, "g", { transform: `translate(${item.x || 0} ${item.y || 0})` });
  if (item !== root) {
    const classes = [item.children && "group", item.open && "open", item.kind, item === selected && "selected"];
    const box = add(element, "rect", { width: item.width, height: item.height, rx: 6, class: classes.filter(Boolean).join(" ") });
    if (item.seconds && !item.open && byId("heat").checked) {
      box.style.fill = `hsl(18 100% ${98 - 36 * Math.sqrt(item.seconds / root.seconds)}%)`;
    }
    box.addEventListener("click", () => choose(item));
    item.lines.forEach((line, i) => add(element, "text", { x: item.width / 2, y: 17 + LINE * i, class: i ? "" : "title" }, line));
  }
  if (!item.open) return;
  for (const route of item.routes) add(element, "path", { d: curve(route), class: "edge" });
  for (const child of item.children) drawItem(child, element);
}

function draw() {
  measure(root);
  byId("view").replaceChildren();
  drawItem(root, byId("view"));
}

function moveView(change) {
  Object.assign(view, change);
  byId("view").setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.scale})`);
}

// The middle of an item's top edge.
function anchor(item) {
  return lineage(item).reduce(([x, y], each) => [x + (each.x || 0), y + (each.y || 0)], [item.width / 2, 0]);
}

function fit(smallest) {
  const { width, height } = byId("canvas").getBoundingClientRect();
  const scale = Math.max(Math.min(width / root.width, height / root.height, 1.2), smallest);
  moveView({ scale, x: (width - scale * root.width) / 2, y: Math.max((height - scale * root.height) / 2, 0) });
}

function choose(item) {
  const [x, y] = anchor(item);
  if (item.children) item.open = !item.open;
  else describe(item);
  draw();
  const [newX, newY] = anchor(item);
  moveView({ x: view.x + (x - newX) * view.scale, y: view.y + (y - newY) * view.scale });
}

function reveal(node) {
  for (const group of lineage(node.parent)) group.open = true;
  describe(node);
  draw();
  const [x, y] = anchor(node), { width, height } = byId("canvas").getBoundingClientRect();
  moveView({ scale: 1, x: width / 2 - x, y: height / 2 - y });
}

function addLinks(parent, linked) {
  for (const node of linked.slice(0, MOST_MATCHES)) {
    add(parent, "button", { class: "link" }, `${node.name} (${node.op})`).addEventListener("click", () => reveal(node));
  }
  if (linked.length > MOST_MATCHES) add(parent, "p", {}, `and ${linked.length - MOST_MATCHES} more`);
}

function describe(node) {
  selected = node;
  byId("details").replaceChildren();
  add(byId("details"), "h2", {}, node.name);
  const list = add(byId("details"), "dl");
  const op = node.kind === "missing" ? `${node.op}, which is not built in` : node.op;
  const facts = [["op", op], ["gives", node.shapes], ["time", node.seconds && duration(node)], ["constants", node.constants.join(", ")]];
  for (const [term, text] of [...facts, ...Object.entries(node.attrs || {})].filter(([, text]) => text)) {
    add(list, "dt", {}, term);
    add(list, "dd", {}, text);
  }
  for (const [term, linked] of [["inputs", node.inputs.map((index) => nodes[index])], ["used by", node.users]]) {
    if (!linked.length) continue;
    add(list, "dt", {}, term);
    addLinks(add(list, "dd"), linked);
  }
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  const found = query ? nodes.filter((node) => `${node.name} ${node.op}`.toLowerCase().includes(query)) : [];
  byId("matches").replaceChildren(query && !found.length ? "No node matches." : "");
  addLinks(byId("matches"), found);
  return found;
}

// Opens the largest groups for as long as the picture stays small.
function foldAll() {
  const fold = (item) => (item.children || []).forEach((child) => (fold(child), (child.open = false)));
  fold(root);
  for (let shown = [...root.children]; ; ) {
    const next = shown.filter((item) => item.children).sort((a, b) => b.count - a.count)[0];
    if (!next || (shown.length + next.children.length > 16 && next.count < 0.8 * root.count) || shown.length > 16) break;
    next.open = true;
    shown = shown.filter((item) => item !== next).concat(next.children);
  }
  draw();
  fit(0.7);
}

function listen() {
  const canvas = byId("canvas");
  let dragged = 0;
  canvas.addEventListener("pointerdown", () => (dragged = 0));
  canvas.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
    if (!buttons) return;
    dragged += Math.abs(movementX) + Math.abs(movementY);
    moveView({ x: view.x + movementX, y: view.y + movementY });
  });
  canvas.addEventListener("click", (event) => dragged > 4 && event.stopPropagation(), true);
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const factor = Math.exp(-event.deltaY / 500), x = event.clientX - canvas.getBoundingClientRect().left, y = event.clientY;
    moveView({ scale: view.scale * factor, x: x + (view.x - x) * factor, y: y + (view.y - y) * factor });
  }, { passive: false });
  byId("search").addEventListener("input", search);
  byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && search().slice(0, 1).forEach(reveal));
  byId("fit").addEventListener("click", () => fit(0));
  byId("fold").addEventListener("click", foldAll);
  byId("heat").addEventListener("change", draw);
}

const root = buildTree();
placeEdges();
byId("summary").textContent = `${nodes.length.toLocaleString("en")} nodes. Click a group to open it, drag to move, scroll to zoom.`;
byId("timing").hidden = !root.seconds;
listen();
foldAll();
