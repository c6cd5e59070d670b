// The formatters and widgets that several pages share.

import { call, session } from './api.js';
import { h, svg } from './dom.js';

const plain = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = number => plain.format(number);
export const brief = number => compact.format(number);
export const percent = share => `${Math.ceil(share * 100)}%`;
export const clock = time => new Date(time).toLocaleTimeString([], { hourCycle: 'h23' });
export const date = time => (time ? new Date(time).toLocaleString([], { hourCycle: 'h23' }) : '–');
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
export const sum = numbers => numbers.reduce((total, number) => total + number, 0);

export function duration(ms) {
  if (ms == null) return '–';
  const units = [[864e5, 'd'], [36e5, 'h'], [6e4, 'min'], [1e3, 's'], [1, 'ms']];
  const [size, unit] = units.find(([size]) => ms >= size) ?? (ms > 0 ? [1e-3, 'µs'] : [1, 'ms']);
  return `${Number((ms / size).toFixed(ms / size < 10 ? 1 : 0))} ${unit}`;
}

export const until = (time, now) => (time - now < 1000 ? 'now' : `in ${duration(time - now)}`);
export const ago = (time, now) => (now - time < 1000 ? 'just now' : `${duration(now - time)} ago`);

const samples = new Map();

// Formats how fast the counter `key` grows per second, from the totals passed in the last six seconds. At first it is a dash.
export function rate(key, total, now) {
  const kept = (samples.get(key) ?? []).filter(sample => sample.now < now && sample.now > now - 6000 && sample.total <= total);
  samples.set(key, [...kept, { total, now }]);
  return kept.length && now - kept[0].now > 500 ? `${brief(((total - kept[0].total) * 1000) / (now - kept[0].now))}/s` : '–';
}

// The CSS class that colours each status word.
const TONES = {
  good: ['done', 'complete', 'completed', 'closed'],
  bad: ['failed', 'open', 'stuck'],
  warn: ['recovered', 'half-open', 'retrying', 'paused', 'stopped', 'discarded', 'undone'],
  busy: ['active', 'running', 'waiting'],
};

export const tone = word => Object.keys(TONES).find(tone => TONES[tone].includes(word.toLowerCase())) ?? 'plain';
export const badge = (word, text = word.toLowerCase()) => h(`span.badge.${tone(word)}`, text);
export const heading = (title, ...beside) => h('div.heading', h('h1', title), h('div.row', beside));
export const card = (title, ...content) => h('section.card', h('h2', title), content);
export const empty = (title, ...advice) => h('div.empty', h('h1', title), advice.map(line => h('p', line)));
export const nothing = text => h('p.nothing', text);
export const field = (label, input) => h('label.field', h('span', label), input);
export const facts = pairs => h('dl.facts', pairs.filter(Boolean).map(([name, value]) => [h('dt', name), h('dd', value)]));
export const tiles = all => h('div.tiles', all);
export const reason = text => h('span.reason', { title: text }, text);
export const problem = text => h('pre.problem', text);

export function tile(name, value, { kind = '', href, isCurrent } = {}) {
  return h(`${href ? 'a' : 'div'}.tile.${kind}`, { href, 'aria-current': isCurrent && 'true' }, h('span', name), h('strong', value));
}

export function tabs(label, entries) {
  return h('nav.tabs', { 'aria-label': label }, entries.map(([text, href, isCurrent]) => h('a', { href, 'aria-current': isCurrent && 'true' }, text)));
}

// Builds a table. A column's name starts with `#` if it holds numbers. Each row is an array of its key and its cells.
// With the attribute `data-stacks`, a narrow screen shows each row's cells one after another, so that none is cut off.
export function table(columns, rows, attributes = {}) {
  const isFigure = column => typeof column === 'string' && column.startsWith('#');
  const kind = index => (isFigure(columns[index]) ? '.figure' : '');
  const names = columns.map(column => (isFigure(column) ? column.slice(1) : column));
  const cell = (content, index) => h(`td${kind(index)}`, { 'data-name': isFigure(columns[index]) && names[index] }, content);
  return h('div.scrolls', attributes,
    h('table',
      h('thead', h('tr', { 'data-key': 'head' }, names.map((name, index) => h(`th${kind(index)}`, { scope: 'col' }, name)))),
      h('tbody', rows.map(([key, ...cells]) => h('tr', { 'data-key': `row ${key}` }, cells.map(cell))))));
}

export const stackedTable = (columns, rows, attributes) => table(columns, rows, { 'data-stacks': true, ...attributes });

export function select(attributes, options, chosen) {
  return h('select', attributes, options.map(([value, text]) => h('option', { value, selected: value === chosen }, text)));
}

let toastTimer;

export function toast(text, kind) {
  const element = document.querySelector('#toast');
  [element.textContent, element.className] = [text, `toast shown ${kind}`];
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.className = 'toast'), 5000);
}

// Words the failure of a request that was to change something.
function failureText({ status, message }) {
  if (status === 409) return `Nothing was changed: ${message}.`;
  return status === 0 ? `${message} The change may have been made all the same.` : message;
}

// Sends a request that changes something, shows its answer in a toast, and returns that answer.
export async function change(method, path, body, message) {
  try {
    const answer = await call(method, path, body);
    toast(message ?? answer.message ?? 'It was gone already', '');
    return answer;
  } finally {
    session.refresh();
  }
}

// Like `change`, but shows a failure in a toast too, and then returns nothing.
export const act = (method, path, message) => change(method, path, undefined, message).catch(error => toast(failureText(error), 'bad'));

// Builds a field for JSON text.
export const jsonField = (label, name, text) => field(label, h('textarea', { name, rows: 8, required: true, spellcheck: 'false' }, text));

// Returns the text of such a field as it was typed, since parsing would round its numbers. Throws if it is not JSON.
export function jsonIn({ name, value }) {
  try {
    JSON.parse(value);
  } catch (error) {
    throw new Error(`The ${name} is not JSON: ${error.message}`);
  }
  return value;
}

// Indents JSON token by token, since parsing would round its numbers and would fail on text that has been cut.
export function indented(json) {
  let depth = 0;
  const line = () => `\n${'  '.repeat(Math.max(0, Math.min(depth, 20)))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, token => {
    if (token === '{' || token === '[') return depth++, token + line();
    if (token === '}' || token === ']') return depth--, line() + token;
    return token === ',' ? `,${line()}` : token === ':' ? ': ' : token[0] === '"' ? token : token.trim();
  });
}

// Opens a modal dialog with a form. `submit` is called with the form. If it throws, the dialog stays open and shows why.
export function dialog(title, content, action, submit) {
  const alert = h('p.bad', { role: 'alert' });
  const onsubmit = async event => {
    event.preventDefault();
    event.submitter.disabled = true;
    try {
      await submit(event.target);
      element.close();
    } catch (error) {
      alert.textContent = failureText(error);
      event.submitter.disabled = false;
    }
  };
  const buttons = h('div.row', h('button', { type: 'button', onclick: () => element.close() }, 'Back'), h('button.primary', action));
  const element = h('dialog', { 'aria-label': title }, h('form', { onsubmit }, h('h2', title), content, alert, buttons));
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
}

// Builds one row of a timeline that stands for `length` milliseconds. Each bar has a `start`, its `ms` and a `status`.
export function timelineRow(name, bars, length, figure, ...about) {
  const bar = ({ start, ms, status, isFaint }) => svg(`rect.${isFaint ? 'faint' : ''}.${tone(status)}`, {
    x: `${Math.min(99.4, (100 * start) / length)}%`, width: `${Math.max(0.6, (100 * ms) / length)}%`, height: 14, rx: 3,
  });
  return h('li',
    h('div.who', name), svg('svg.track', { height: 14, 'aria-hidden': 'true' }, bars.map(bar)), h('span.figure', figure), h('div.about', about));
}
