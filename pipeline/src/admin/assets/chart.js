// Draws a line chart of values over time.

import { h, svg } from './dom.js';
import { brief, clock, count } from './parts.js';

const [HEIGHT, LEFT, TOP, BOTTOM, MAX_LINES] = [160, 44, 10, 24, 8];

// These fields hold numbers that are not measurements.
const IGNORED_FIELDS = ['id', 'at', 'time'];

// Returns a `[label, number]` pair for each number within the value. The label is the path to the number.
export function numbers(value, path = []) {
  if (typeof value === 'number') return [[path.join(' · ') || 'value', value]];
  return value && typeof value === 'object' ? Object.entries(value).slice(0, 100).filter(([key]) => !IGNORED_FIELDS.includes(key)).flatMap(([key, inner]) => numbers(inner, [...path, key])) : [];
}

// Returns the smallest step of 1, 2 or 5 times a power of ten that is no less than `min`.
function niceStep(min) {
  const power = 10 ** Math.floor(Math.log10(min));
  return power * [1, 2, 5, 10].find(factor => factor * power >= min * 0.999);
}

// A point that starts within this many milliseconds of the end of the one before continues its line.
const JOIN_MILLIS = 250;

// Cuts a series into runs of points that follow each other without a gap.
function runsOf(rows) {
  const runs = [];
  rows.forEach((row, index) => {
    if (index === 0 || row.time > rows[index - 1].until + JOIN_MILLIS) runs.push([]);
    runs.at(-1).push(row);
  });
  return runs;
}

// Draws the chart. A point is `{time, until, value}`, and stands for the time between those two. Each number in the
// values has a line, in the colour that `kinds` names for it or else in the next. The time axis ends at `end`.
export function chart(label, points, end, kinds = {}) {
  const width = Math.max(280, document.querySelector('main').clientWidth - (innerWidth > 720 ? 84 : 56));
  const rows = points.map(({ time, until, value }) => ({ time, until, values: new Map(numbers(value)) }));
  const all = [...new Set(rows.flatMap(row => [...row.values.keys()]))];
  const names = all.slice(0, MAX_LINES);
  const values = rows.flatMap(row => names.map(name => row.values.get(name) ?? 0));
  const [min, max] = [Math.min(0, ...values), Math.max(0, ...values)];
  const step = niceStep((max / 4 - min / 4) || 0.25);
  const [low, high] = [Math.floor(min / step), Math.max(Math.ceil(max / step), max === min ? 4 : 0)];
  const start = Math.min(rows[0]?.time ?? end, end - 10000);
  const x = time => LEFT + ((time - start) / (end - start)) * (width - LEFT - 6);
  const y = value => TOP + ((high - value / step) / (high - low)) * (HEIGHT - TOP - BOTTOM);
  const kind = (name, index) => (Object.hasOwn(kinds, name) ? kinds[name] : `series-${index}`);

  const grid = Array.from({ length: high - low + 1 }, (_, index) => (low + index) * step).map(value => [
    svg('line.grid', { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    svg('text', { x: LEFT - 8, y: y(value) + 4, 'text-anchor': 'end' }, brief(value)),
  ]);
  const times = ['start', 'middle', 'end'].map((anchor, index) => {
    const time = start + ((end - start) * index) / 2;
    return svg('text.time', { x: x(time), y: HEIGHT - 5, 'text-anchor': anchor }, clock(time));
  });
  const lines = names.map((name, index) => {
    const runs = runsOf(rows.filter(row => row.values.has(name))).map(run => run.map(row => [x(row.time), y(row.values.get(name))]));
    const dot = ([cx, cy]) => svg('circle', { cx, cy, r: 3 });
    return svg(`g.${kind(name, index)}`, runs.map(run => [run.length > 1 && svg('polyline', { points: run.join(' ') }), dot(run.at(-1))]));
  });
  const legend = names.map((name, index) =>
    h('span', h(`i.${kind(name, index)}`), name, h('strong', count(rows.findLast(row => row.values.has(name)).values.get(name)))));
  return h('figure.chart',
    svg('svg', { viewBox: `0 0 ${width} ${HEIGHT}`, role: 'img', 'aria-label': label }, grid, times, lines),
    h('figcaption', legend, all.length > names.length && h('span', `and ${all.length - names.length} more`)));
}
