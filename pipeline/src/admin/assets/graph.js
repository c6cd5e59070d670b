// Draws a graph without cycles from top to bottom.

import { svg } from './dom.js';

const [WIDTH, LINE, GAP_X, GAP_Y, LANE] = [208, 17, 20, 50, 14];

const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const heightOf = node => 36 + LINE * node.lines.length;
const mean = (numbers, otherwise) => (numbers.length ? numbers.reduce((a, b) => a + b) / numbers.length : otherwise);

// Each node is in the layer after its last parent. An edge has a narrow place of its own in each layer that it passes.
function layered(nodes, edges) {
  const places = nodes.map(node => ({ node, width: WIDTH, layer: node.layer ?? 0, above: [], below: [] }));
  for (let round = 0, hasMoved = true; hasMoved && round < nodes.length; round++) {
    hasMoved = false;
    for (const { from, to } of edges) {
      if (places[to].layer <= places[from].layer) [places[to].layer, hasMoved] = [places[from].layer + 1, true];
    }
  }
  const layers = [];
  const add = place => ((layers[place.layer] ??= []).push(place), place);
  places.forEach(add);
  const lanes = new Map();
  const paths = edges.map(({ from, to }) => {
    const path = [places[from]];
    for (let layer = places[from].layer + 1; layer < places[to].layer; layer++) {
      // Edges from one node share their way down.
      const key = `${from} ${layer}`;
      if (!lanes.has(key)) lanes.set(key, add({ width: LANE, layer, above: [], below: [] }));
      path.push(lanes.get(key));
    }
    path.push(places[to]);
    path.slice(1).forEach((place, index) => (place.above.push(path[index]), path[index].below.push(place)));
    return path;
  });
  return { places, paths, layers: layers.filter(Boolean) };
}

// Puts each place near those above it, and gives the size of the whole.
function arrange(layers) {
  let y = 4;
  for (const layer of layers) {
    layer.forEach(place => (place.wish = mean(place.above.map(above => above.x), 0) + (place.node ? 0 : 1e-3)));
    layer.sort((a, b) => a.wish - b.wish);
    let right = -Infinity;
    for (const place of layer) {
      place.x = Math.max(place.wish, right + GAP_X + place.width / 2);
      right = place.x + place.width / 2;
    }
    const shift = (layer[0].x - layer[0].width / 2 + right) / 2;
    const height = Math.max(0, ...layer.filter(place => place.node).map(place => heightOf(place.node)));
    layer.forEach(place => Object.assign(place, { x: place.x - shift, y, end: y + height }));
    y += height + GAP_Y;
  }
  return [2 * Math.max(...layers.map(layer => layer.at(-1).x + layer.at(-1).width / 2)) + 8, y - GAP_Y + 4];
}

function edge(path, { label, isDashed }, arrivals) {
  const [first, last] = [path[0], path.at(-1)];
  const rivals = arrivals.get(last);
  const x = last.x + ((rivals.indexOf(path) + 1) / (rivals.length + 1) - 0.5) * WIDTH * (rivals.length > 1 ? 1.15 : 1);
  let d = `M${first.x} ${first.y + heightOf(first.node)}V${first.end}`;
  path.slice(1).forEach((place, index) => {
    const [before, to] = [path[index], place === last ? x : place.x];
    const middle = (before.end + place.y) / 2 - 6;
    d += `C${before.x} ${middle} ${to} ${middle} ${to} ${place.y - 8}V${place === last ? place.y - 6 : place.end}`;
  });
  return [
    svg(`g.edge.${isDashed ? 'dashed' : ''}`, svg('path', { d }), svg('polygon', { points: `${x - 4},${last.y - 7} ${x + 4},${last.y - 7} ${x},${last.y}` })),
    label && svg('text.label', { x, y: last.y - 15, 'text-anchor': 'middle' }, svg('title', label), clipped(label, Math.max(8, 36 / rivals.length - 2))),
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

// A node is `{title, tag, lines, kind, hint, layer}`, and an edge `{from, to, label, isDashed}`.
export function graph(label, nodes, edges) {
  const { places, paths, layers } = layered(nodes, edges);
  const [width, height] = arrange(layers);
  const arrivals = Map.groupBy(paths.toSorted((a, b) => a.at(-2).x - b.at(-2).x), path => path.at(-1));
  const drawn = paths.map((path, index) => edge(path, edges[index], arrivals));
  return svg('svg.graph', { viewBox: `${-width / 2} 0 ${width} ${height}`, width, height, role: 'img', 'aria-label': label },
    drawn.map(([line]) => line), drawn.map(([, text]) => text || null), places.map(box));
}
