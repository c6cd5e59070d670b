// Draws a graph without cycles from top to bottom.

import { svg } from './dom.js';

const [WIDTH, LINE, GAP_X, GAP_Y, LANE] = [208, 17, 20, 50, 14];

const clipped = (text, maxLength) => (text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text);
const heightOf = node => 36 + LINE * node.lines.length;
const mean = (numbers, otherwise) => (numbers.length ? numbers.reduce((a, b) => a + b) / numbers.length : otherwise);

// Puts each node in the layer after its last parent. A long edge gets a narrow dummy vertex in each layer that it passes.
function assignLayers(nodes, edges) {
  const vertices = nodes.map(node => ({ node, width: WIDTH, layer: node.layer ?? 0, above: [], below: [] }));
  for (let round = 0, hasMoved = true; hasMoved && round < nodes.length; round++) {
    hasMoved = false;
    for (const { from, to } of edges) {
      if (vertices[to].layer <= vertices[from].layer) [vertices[to].layer, hasMoved] = [vertices[from].layer + 1, true];
    }
  }
  const layers = [];
  const add = vertex => ((layers[vertex.layer] ??= []).push(vertex), vertex);
  vertices.forEach(add);
  const lanes = new Map();
  const paths = edges.map(({ from, to }) => {
    const path = [vertices[from]];
    for (let layer = vertices[from].layer + 1; layer < vertices[to].layer; layer++) {
      // Edges from one node share their way down.
      const key = `${from} ${layer}`;
      if (!lanes.has(key)) lanes.set(key, add({ width: LANE, layer, above: [], below: [] }));
      path.push(lanes.get(key));
    }
    path.push(vertices[to]);
    path.slice(1).forEach((vertex, index) => (vertex.above.push(path[index]), path[index].below.push(vertex)));
    return path;
  });
  return { vertices, paths, layers: layers.filter(Boolean) };
}

// Puts each vertex near those above it, and returns the width and the height of the drawing.
function arrange(layers) {
  let y = 4;
  for (const layer of layers) {
    layer.forEach(vertex => (vertex.preferredX = mean(vertex.above.map(above => above.x), 0) + (vertex.node ? 0 : 1e-3)));
    layer.sort((a, b) => a.preferredX - b.preferredX);
    let right = -Infinity;
    for (const vertex of layer) {
      vertex.x = Math.max(vertex.preferredX, right + GAP_X + vertex.width / 2);
      right = vertex.x + vertex.width / 2;
    }
    const shift = (layer[0].x - layer[0].width / 2 + right) / 2;
    const height = Math.max(0, ...layer.filter(vertex => vertex.node).map(vertex => heightOf(vertex.node)));
    layer.forEach(vertex => Object.assign(vertex, { x: vertex.x - shift, y, end: y + height }));
    y += height + GAP_Y;
  }
  return [2 * Math.max(...layers.map(layer => layer.at(-1).x + layer.at(-1).width / 2)) + 8, y - GAP_Y + 4];
}

// Draws an edge along its vertices, and returns its line and its label. Edges into one node are spread over its width.
function edge(path, { label, isDashed }, arrivals) {
  const [first, last] = [path[0], path.at(-1)];
  const incoming = arrivals.get(last);
  const x = last.x + ((incoming.indexOf(path) + 1) / (incoming.length + 1) - 0.5) * WIDTH * (incoming.length > 1 ? 1.15 : 1);
  let d = `M${first.x} ${first.y + heightOf(first.node)}V${first.end}`;
  path.slice(1).forEach((vertex, index) => {
    const [before, to] = [path[index], vertex === last ? x : vertex.x];
    const middle = (before.end + vertex.y) / 2 - 6;
    d += `C${before.x} ${middle} ${to} ${middle} ${to} ${vertex.y - 8}V${vertex === last ? vertex.y - 6 : vertex.end}`;
  });
  return [
    svg(`g.edge.${isDashed ? 'dashed' : ''}`, svg('path', { d }), svg('polygon', { points: `${x - 4},${last.y - 7} ${x + 4},${last.y - 7} ${x},${last.y}` })),
    label && svg('text.label', { x, y: last.y - 15, 'text-anchor': 'middle' }, svg('title', label), clipped(label, Math.max(8, 36 / incoming.length - 2))),
  ];
}

function box({ node, x, y }) {
  return svg(`g.node.${node.kind ?? ''}`, { transform: `translate(${x - WIDTH / 2} ${y})` },
    svg('title', node.hint ?? node.title),
    svg('rect', { width: WIDTH, height: heightOf(node), rx: 9 }),
    svg('text.title', { x: 12, y: 22 }, clipped(node.title, 26 - node.tag.length * 0.8)),
    svg('text.tag', { x: WIDTH - 12, y: 22, 'text-anchor': 'end' }, node.tag),
    node.lines.map(([text, kind = ''], index) => svg(`text.line.${kind}`, { x: 12, y: 41 + LINE * index }, svg('title', text), clipped(text, 34))));
}

// Draws the graph. A node is `{title, tag, lines, kind, hint, layer}`, and an edge `{from, to, label, isDashed}`.
export function graph(label, nodes, edges) {
  const { vertices, paths, layers } = assignLayers(nodes, edges);
  const [width, height] = arrange(layers);
  const arrivals = Map.groupBy(paths.toSorted((a, b) => a.at(-2).x - b.at(-2).x), path => path.at(-1));
  const drawn = paths.map((path, index) => edge(path, edges[index], arrivals));
  return svg('svg.graph', { viewBox: `${-width / 2} 0 ${width} ${height}`, width, height, role: 'img', 'aria-label': label },
    drawn.map(([line]) => line), drawn.map(([, text]) => text || null), vertices.map(box));
}
