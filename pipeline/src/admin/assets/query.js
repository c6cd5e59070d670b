// The query page: runs a live query, and shows its answers as a chart and a list.

import { listen, session, withQuery } from './api.js';
import { chart, numbers } from './chart.js';
import { isOffline } from './connection.js';
import { h } from './dom.js';
import { badge, card, clock, heading, nothing, problem, table } from './parts.js';

const EXAMPLES = [
  ['Runs by status', 'run:*.group-by(status).rate(1s)'],
  ['Time by component', 'call:*.group-by(component).ms.mean(2s)'],
  ['Latency of runs', 'run:*.ms.quantiles(2s, quantiles: [0.5 0.95])'],
  ['Jobs completed', 'job:complete.group-by(type).rate(2s)'],
  ['Errors as they come', "'*'.where(error)"],
];
const MAX_ANSWERS = 300;

const rounded = (_, value) => (typeof value === 'number' && !Number.isInteger(value) ? +value.toPrecision(6) : value);

let current = null;

// Runs the query on the server, and collects its answers and warnings. The state is `running` until the query is
// `stopped`, has `ended` or is `interrupted` by an outage.
function connect(query) {
  const abort = new AbortController();
  Object.assign(query, { abort, state: 'running', error: null });
  const onEvent = (name, data) => {
    if (name === 'answer') query.clockOffset = data.until - Date.now();
    if (name === 'answer' && query.answers.push(data) > MAX_ANSWERS) query.answers.shift();
    if (name === 'warning' && query.warnings.size < 5) query.warnings.add(data.error);
    if (name === 'end') disconnect(query, 'ended');
  };
  listen('api/query', query.text, abort.signal, onEvent).then(() => ({ status: 0 }), error => error).then(({ status, message }) => {
    if (abort.signal.aborted) return;
    const isOutage = status === 0 || status >= 500;
    query.error = isOutage ? null : message;
    disconnect(query, isOutage ? 'interrupted' : 'ended');
  });
}

function disconnect(query, state) {
  query.abort.abort();
  Object.assign(query, { state, endedAt: Date.now() });
  session.redraw();
}

function leave() {
  current?.abort.abort();
  current = null;
}

function results(query) {
  const { answers, warnings, error, state } = query;
  const isOver = state === 'stopped' || state === 'ended';
  const end = (isOver ? query.endedAt : Date.now()) + query.clockOffset;
  // A period's time is its start, so the answers of a long period come after later ones of a short period.
  const points = answers.filter(({ value }) => numbers(value).length).sort((a, b) => a.time - b.time);
  const rows = answers.slice(-15).reverse().map(({ time, value }, index) => [index, clock(time), h('code.wraps', JSON.stringify(value, rounded).slice(0, 2000))]);
  return [
    error && problem(error),
    (answers.length > 0 || !error) && card(
      [h('span.row', 'Answers', badge(state)), !isOver && h('button.small', { onclick: () => disconnect(query, 'stopped') }, 'Stop')],
      [...warnings].map(warning => h('p.warn', warning)),
      points.length > 0 && chart('The answers over time', points, end),
      rows.length ? table(['Time', 'Value'], rows) : nothing('There is no answer yet. A query sees what happens from its start on.')),
  ];
}

const eventRow = ({ name, outcomes, fields }) => [name, h('code', `${name}:*`), outcomes.join(', '), fields.join(', ')];

export default {
  leave,

  load({ query: { q } }) {
    if (q && current?.text !== q) {
      current = { text: q, answers: [], warnings: new Set(), clockOffset: 0 };
      connect(current);
    } else if (current?.state === 'running' && isOffline()) {
      disconnect(current, 'interrupted');
    } else if (current?.state === 'interrupted' && !isOffline()) {
      current.warnings.add('The query has started again after an outage, and has missed the events in between.');
      connect(current);
    }
  },

  view(_, { query: { q = '' } }) {
    const onsubmit = event => {
      event.preventDefault();
      const text = event.target.q.value.trim();
      if (text !== q) location.hash = withQuery('#/query', { q: text });
      else leave(), session.refresh();
    };
    return [
      heading('Query'),
      h('section.card',
        h('form.row.filters', { onsubmit },
          h('input.code', { name: 'q', value: q, placeholder: EXAMPLES[0][1], 'aria-label': 'Query', spellcheck: 'false', autocapitalize: 'none', required: true }),
          h('button.primary', 'Run')),
        h('div.row', EXAMPLES.map(([name, q]) => h('a.chip', { href: withQuery('#/query', { q }) }, name)))),
      current && results(current),
      card('Events', table(['Topic', 'Where * is one of', 'Fields'], session.queryEvents.map(eventRow))),
    ];
  },
};
