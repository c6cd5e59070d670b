// The page of the queue: counts, throughput, types and a list of jobs.

import { call, get, session, withQuery } from './api.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import { act, ago, badge, card, clock, count, dialog, empty, field, heading, nothing, select, sum, table, tile, tiles, tone } from './parts.js';

const STATES = ['inactive', 'delayed', 'active', 'complete', 'failed'];
export const PRIORITIES = ['critical', 'high', 'medium', 'normal', 'low'].map(name => [name, name]);

export const jobsLink = query => withQuery('#/jobs', query);
export const totalOf = (types, state) => sum(types.map(type => type.counts[state]));
export const progress = job => h('span.progress', h('progress', { max: 100, value: job.progress, 'aria-label': 'Progress' }), `${job.progress}%`);

export function throughput(queue) {
  return queue.throughput.length ? chart('Attempts per second', queue.throughput, { complete: 'good', failed: 'bad' }) : nothing('Counting…');
}

function create(type) {
  const number = (name, min, value) => h('input', { name, type: 'number', min, value, required: true });
  const fields = [
    field('Type', h('input', { name: 'type', required: true, value: type ?? '' })),
    field('Data, as JSON', h('textarea', { name: 'data', rows: 5, required: true, spellcheck: 'false' }, '{}')),
    h('div.row', field('Priority', select({ name: 'priority' }, PRIORITIES, 'normal')), field('Attempts', number('attempts', 1, 1)), field('Delay, seconds', number('delay', 0, 0))),
  ];
  dialog('New job', fields, 'Create', async ({ elements: { type, data, priority, attempts, delay } }) => {
    try {
      JSON.parse(data.value);
    } catch (error) {
      throw new Error(`The data is not JSON: ${error.message}`);
    }
    const settings = { type: type.value.trim(), priority: priority.value, max_attempts: +attempts.value, delay: delay.value * 1000 };
    // The data is sent as it was typed, since parsing would round its numbers.
    const { id } = await call('PUT', 'job', `{"data":${data.value},${JSON.stringify(settings).slice(1)}`);
    location.hash = `#/jobs/${id}`;
  });
}

function retryAll(type, failed) {
  const question = h('p', `This queues the ${count(failed)} failed job(s) of ${type ? `type ${type}` : 'all types'} again, whatever the search, except any that were cancelled.`);
  dialog('Retry all failed', question, 'Retry', () => act('POST', withQuery('api/retry-failed', { type })));
}

// A search may read every job, so it is not repeated each second.
let lastSearch = {};

function list({ jobs, next, now }, types, { before, ...query }) {
  const onsubmit = event => {
    event.preventDefault();
    const [earlier, { type, search }] = [location.hash, event.target.elements];
    location.hash = jobsLink({ state: query.state, type: type.value, search: search.value.trim() });
    lastSearch = {};
    if (location.hash === earlier) session.refresh();
  };
  const names = [...new Set([...types.map(({ name }) => name), query.type].filter(Boolean))];
  const rows = jobs.map(job => [
    job.id, h('a', { href: `#/jobs/${job.id}` }, `#${job.id}`), job.type, badge(job.state),
    job.state === 'ACTIVE' ? progress(job) : h('span.clip.bad', job.error), h('code.clip', job.data), job.priority.toLowerCase(), ago(job.updated_at, now),
  ]);
  const isFiltered = before || Object.values(query).some(Boolean);
  return h('section.card', { 'data-key': 'list' },
    h('form.row.filters', { onsubmit, role: 'search' },
      select({ name: 'type', 'aria-label': 'Type', onchange: event => event.target.form.requestSubmit() }, [['', 'All types'], ...names.map(name => [name, name])], query.type ?? ''),
      h('input', { name: 'search', type: 'search', value: query.search ?? '', placeholder: 'Words in the data or error, or #id', 'aria-label': 'Search' }),
      h('button', 'Search'),
      isFiltered && h('a', { href: '#/jobs' }, 'Clear'),
      query.search && now && h('small', `as of ${clock(now)}`)),
    rows.length ? table(['Job', 'Type', 'State', 'Progress or error', 'Data', 'Priority', '#Changed'], rows, { 'data-holds': true, 'data-key': location.hash })
      : nothing(next ? `None as far back as #${next}.` : isFiltered ? 'No job matches.' : ['There are no jobs yet. Add one here, or with ', h('code', 'pipeline jobs add'), '.']),
    h('nav.row.paging', { 'aria-label': 'Pages', 'data-key': `pages ${before}` },
      before && [h('a', { href: jobsLink(query) }, '← Newest'), h('button.quiet', { onclick: () => history.back() }, 'Back')],
      next && h('a', { href: jobsLink({ ...query, before: next }) }, 'Older →')));
}

// Returns the job that a search for `#ID` names, in an array, if it passes the other filters.
async function findById({ type, state, search, before }) {
  const [, id] = /^#(\d+)$/.exec(search ?? '') ?? [];
  const { job } = id && !before ? await get(`api/jobs/${id}`).catch(() => ({})) : {};
  return job && [job.type, undefined].includes(type) && [job.state.toLowerCase(), undefined].includes(state) ? [job] : [];
}

// Loads one page of jobs. The server searches only for a while and says where to continue, so this may ask several times.
async function find(route) {
  if (lastSearch.route === route) return lastSearch.page;
  const { type, state, search, before } = route.query;
  const idMatches = await findById(route.query);
  let page = { jobs: [], next: before };
  for (let round = 0; round === 0 || (round < 20 && page.next && !page.jobs.length && !idMatches.length && route.isCurrent()); round++) {
    page = await get(withQuery('api/jobs', { type, state, search, before: page.next }));
  }
  page.jobs = [...idMatches, ...page.jobs.filter(({ id }) => id !== idMatches[0]?.id)];
  if (search) lastSearch = { route, page };
  return page;
}

export default {
  load: route => session.hasJobs && Promise.all([get('api/queue'), find(route)]),

  view(data, { query }) {
    if (!data) return empty('No job queue', ['An application shows its own with ', h('code', 'Admin::queue'), '.']);
    const [queue, page] = data;
    const chosen = queue.types.filter(({ name }) => !query.type || name === query.type);
    const failed = totalOf(chosen, 'failed');
    const pause = ({ name, paused }) => h('button.small', { onclick: () => act('POST', withQuery(paused ? 'api/resume' : 'api/pause', { type: name })) }, paused ? 'Resume' : 'Pause');
    return [
      heading('Jobs', !session.readOnly && [
        h('button', { disabled: !failed, onclick: () => retryAll(query.type, failed) }, 'Retry all failed'),
        h('button.primary', { onclick: () => create(query.type) }, 'New job'),
      ]),
      tiles(STATES.map(state => tile(state, count(totalOf(chosen, state)), {
        kind: totalOf(chosen, state) ? tone(state) : '', isCurrent: state === query.state,
        href: jobsLink({ ...query, before: null, state: state === query.state ? null : state }),
      }))),
      card(['Throughput', h('small', 'attempts per second, all types')], throughput(queue)),
      list(page, queue.types, query),
      queue.types.length > 0 && card('Types', table(['Type', ...STATES.map(state => `#${state}`), '#Workers'], queue.types.map(type => [
        type.name, [h('a', { href: jobsLink({ type: type.name }) }, type.name), ' ', type.paused && badge('paused')],
        ...STATES.map(state => count(type.counts[state])), !session.readOnly && pause(type),
      ]))),
    ];
  },
};
