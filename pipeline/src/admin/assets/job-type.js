// The page of one job type: its limits, its groups and its held sequences.

import { get, session, withQuery } from './api.js';
import { h } from './dom.js';
import { badge, card, change, count, dialog, duration, facts, field, heading, nothing, reason, stackedTable, tile, tiles } from './parts.js';
import { jobLink, jobsLink, queuePage } from './queue.js';

// Each limit's name, its label and an example.
const LIMITS = [
  ['concurrency', 'Jobs at a time', '10'],
  ['rate', 'Starts', '100/min'],
  ['group_concurrency', 'Jobs at a time in each group', '2'],
  ['group_rate', 'Starts in each group', '10/s'],
];

function editLimits(type, limits) {
  const fields = LIMITS.map(([name, label, example]) => field(label, h('input', { name, value: limits[name] ?? '', placeholder: `No limit; for example ${example}` })));
  dialog(`Limits of ${type}`, fields, 'Save', async ({ elements }) => {
    // A limit that the user has not edited keeps the value that it has by now.
    const { limits: current } = await get(withQuery('api/job-type', { type }));
    const edited = LIMITS.map(([name]) => elements[name]).filter(input => input.value !== input.defaultValue);
    return change('PUT', withQuery('api/limits', { type, ...current, ...Object.fromEntries(edited.map(input => [input.name, input.value.trim()])) }));
  });
}

export default queuePage({
  load: ({ query: { type } }) => Promise.all([get(withQuery('api/job-type', { type })), get('api/queue')]),

  view([{ limits, groups, holders }, queue], { query: { type } }) {
    const { counts = {}, workers = 0, reader, paused, longest_wait } = queue.types.find(({ name }) => name === type) ?? {};
    const stateTile = state => tile(state, count(counts[state] ?? 0), { href: jobsLink({ type, state }) });
    const groupRows = groups.map(({ key, waiting, is_limited }) => [
      key, h('a', { href: jobsLink({ type, group: key }) }, key), count(waiting), is_limited && badge('paused', 'at its limit'),
    ]);
    const holderRows = holders.map(({ id, sequence, error }) => [id, h('a', { href: jobsLink({ type, sequence }) }, sequence), jobLink(id), reason(error)]);
    return [
      h('a.back', { href: session.jobsHash }, '← Jobs'),
      heading([type, paused && badge('paused')], h('a', { href: jobsLink({ type }) }, 'All jobs of this type')),
      tiles([
        ...['inactive', 'active', 'retrying', 'failed'].map(stateTile),
        tile('Oldest waiting', counts.inactive ? duration(longest_wait) : '–'), tile('Workers', reader ? `stream ${reader}` : count(workers), { href: '#/jobs/workers' }),
      ]),
      card(['Limits', !session.readOnly && h('button.small', { onclick: () => editLimits(type, limits) }, 'Edit limits')],
        facts(LIMITS.map(([name, label]) => [label, limits[name] ?? h('span.muted', 'no limit')]))),
      card(['Groups with waiting jobs', h('small', 'up to 500')], groupRows.length ? stackedTable(['Group', '#Waiting', ''], groupRows) : nothing('No group has waiting jobs.')),
      card(['Held sequences', counts.holds_sequence > holders.length && h('a', { href: jobsLink({ type, state: 'holds_sequence' }) }, `All ${count(counts.holds_sequence)}`)],
        holderRows.length ? stackedTable(['Sequence', 'Held by', 'Error'], holderRows) : nothing('No failed job holds a sequence.')),
    ];
  },
});
