// The page of the queue: counts, throughput, a list of jobs and the types.

import { call, get, newKey, session, withQuery } from './api.js';
import { h } from './dom.js';
import { jobList, leaveList, loadList } from './job-list.js';
import { act, badge, card, count, dialog, duration, field, jsonField, jsonIn, select, table, tabs, tile, tiles, tone } from './parts.js';
import { PRIORITIES, jobsLink, lastDay, queuePage, sectionHeading, throughput, totalOf, typeLink } from './queue.js';

const STATES = ['inactive', 'active', 'scheduled', 'waiting', 'retrying', 'stuck', 'complete', 'failed', 'cancelled'];
// Only resumable runs can be in these states, so the page leaves them out while they have no jobs.
const STATES_OF_RUNS = ['waiting', 'stuck'];

function create(type) {
  const number = (name, min, value) => h('input', { name, type: 'number', min, value, required: true });
  const fields = [
    field('Type', h('input', { name: 'type', required: true, value: type ?? '' })),
    jsonField('Data, as JSON', 'data', '{}'),
    h('div.row', field('Priority', select({ name: 'priority' }, PRIORITIES, 'normal')), field('Attempts', number('attempts', 1, 1)), field('Delay, seconds', number('delay', 0, 0))),
  ];
  // The dialog keeps one idempotency key for each set of values, so a second click after a timeout creates no second job.
  const keys = new Map();
  dialog('New job', fields, 'Create', async ({ elements: { type, data, priority, attempts, delay } }) => {
    const settings = { type: type.value.trim(), priority: priority.value, max_attempts: +attempts.value, delay: delay.value * 1000 };
    const members = `"data":${jsonIn(data)},${JSON.stringify(settings).slice(1, -1)}`;
    if (!keys.has(members)) keys.set(members, newKey());
    const { id } = await call('PUT', 'job', `{${members},"idempotency_key":"${keys.get(members)}"}`);
    location.hash = `#/jobs/${id}`;
  });
}

function typeRow(type, states) {
  const { name, paused, counts, workers, reader, longest_wait } = type;
  const togglePause = () => act('POST', withQuery(paused ? 'api/resume' : 'api/pause', { type: name }));
  return [
    name, [h('a', { href: typeLink(name) }, name), ' ', paused && badge('paused')], ...states.map(state => count(counts[state])),
    counts.inactive ? duration(longest_wait) : '–',
    reader ? `stream ${reader}` : h(`span.${counts.inactive && !workers ? 'bad' : ''}`, count(workers)),
    !session.readOnly && h('button.small', { onclick: togglePause }, paused ? 'Resume' : 'Pause'),
  ];
}

export default queuePage({
  leave: leaveList,

  load(route) {
    session.jobsHash = location.hash;
    return Promise.all([get('api/queue'), loadList(route), route.query.chart === 'day' && get('api/history')]);
  },

  view([queue, list, history], { query }) {
    const chosen = queue.types.filter(({ name }) => !query.type || name === query.type);
    const states = STATES.filter(state => !STATES_OF_RUNS.includes(state) || state === query.state || totalOf(queue.types, state));
    const spans = [['5 minutes', jobsLink({ ...query, chart: null }), !history], ['24 hours', jobsLink({ ...query, chart: 'day' }), Boolean(history)]];
    return [
      sectionHeading('Jobs', !session.readOnly && h('button.primary', { onclick: () => create(query.type) }, 'New job')),
      tiles(states.map(state => tile(state, count(totalOf(chosen, state)), {
        kind: totalOf(chosen, state) ? tone(state) : '', isCurrent: state === query.state,
        href: jobsLink({ ...query, before: null, after: null, state: state === query.state ? null : state }),
      }))),
      card([h('span', 'Throughput ', h('small', `attempts per ${history ? 'minute' : 'second'}, all types`)), tabs('Span', spans)],
        history ? lastDay(history) : throughput(queue)),
      jobList(list, queue.types, query),
      queue.types.length > 0 && card('Types', table(
        ['Type', ...states.map(state => `#${state}`), '#Oldest waiting', '#Workers', ''], queue.types.map(type => typeRow(type, states)))),
    ];
  },
});
