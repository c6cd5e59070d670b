// The formatters and widgets that several pages share.

import { call, session } from './api.js';
import { h } from './dom.js';

const plain = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = number => plain.format(number);
export const brief = number => compact.format(number);
export const percent = share => `${Math.ceil(share * 100)}%`;
export const clock = time => new Date(time).toLocaleTimeString([], { hourCycle: 'h23' });
export const date = time => (time ? new Date(time).toLocaleString([], { hourCycle: 'h23' }) : '–');
export const sum = numbers => numbers.reduce((total, number) => total + number, 0);

export function duration(ms) {
  if (ms == null) return '–';
  const units = [[864e5, 'd'], [36e5, 'h'], [6e4, 'min'], [1e3, 's'], [1, 'ms']];
  const [size, unit] = units.find(([size]) => ms >= size) ?? (ms > 0 ? [1e-3, 'µs'] : [1, 'ms']);
  return `${Number((ms / size).toFixed(ms / size < 10 ? 1 : 0))} ${unit}`;
}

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
  bad: ['failed', 'open'],
  warn: ['recovered', 'half-open', 'delayed', 'paused', 'stopped'],
  busy: ['active', 'running'],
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
export const problem = text => h('pre.problem', text);

export function tile(name, value, { kind = '', href, isCurrent } = {}) {
  return h(`${href ? 'a' : 'div'}.tile.${kind}`, { href, 'aria-current': isCurrent && 'true' }, h('span', name), h('strong', value));
}

export function tabs(label, entries) {
  return h('nav.tabs', { 'aria-label': label }, entries.map(([text, href, isCurrent]) => h('a', { href, 'aria-current': isCurrent && 'true' }, text)));
}

// Builds a table. A column's name starts with `#` if it holds numbers. Each row is an array of its key and its cells.
export function table(columns, rows, attributes = {}) {
  const kind = index => (columns[index].startsWith('#') ? '.figure' : '');
  return h('div.scrolls', attributes,
    h('table',
      h('thead', h('tr', columns.map((name, index) => h(`th${kind(index)}`, { scope: 'col' }, name.replace('#', ''))))),
      h('tbody', rows.map(([key, ...cells]) => h('tr', { 'data-key': `row ${key}` }, cells.map((cell, index) => h(`td${kind(index)}`, cell)))))));
}

export function select(attributes, options, chosen) {
  return h('select', attributes, options.map(([value, text]) => h('option', { value, selected: value === chosen }, text)));
}

let toastTimer;

function toast(text, kind) {
  const element = document.querySelector('#toast');
  [element.textContent, element.className] = [text, `toast shown ${kind}`];
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.className = 'toast'), 5000);
}

// Sends a request that changes something, and shows the outcome in a toast. Returns the answer if the request succeeded.
export async function act(method, path) {
  const answer = await call(method, path).catch(error => toast(error.message, 'bad'));
  if (answer) toast(answer.message ?? 'It was gone already', '');
  session.refresh();
  return answer;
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
      alert.textContent = error.message;
      event.submitter.disabled = false;
    }
  };
  const buttons = h('div.row', h('button', { type: 'button', onclick: () => element.close() }, 'Back'), h('button.primary', action));
  const element = h('dialog', { 'aria-label': title }, h('form', { onsubmit }, h('h2', title), content, alert, buttons));
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
}
