// The page of failures: the failed and the retrying jobs, grouped by their errors.

import { get } from './api.js';
import { h } from './dom.js';
import { ago, badge, card, count, nothing, reason, stackedTable } from './parts.js';
import { jobsLink, queuePage, sectionHeading } from './queue.js';

export default queuePage({
  load: () => get('api/failures'),

  view({ groups, is_complete, now }) {
    const rows = groups.map(({ type, state, error, count: jobs, last_failed_at }) => [
      `${state} ${type} ${error}`, h('a', { href: jobsLink({ type, state, error }) }, reason(error)), type, badge(state), count(jobs), last_failed_at ? ago(last_failed_at, now) : '–',
    ]);
    return [
      sectionHeading('Failures'),
      card(['By error', h('small', `# stands for an id or a number${is_complete ? '' : '; only the newest jobs are counted'}`)],
        rows.length ? stackedTable(['Error', 'Type', 'State', '#Jobs', '#Last'], rows, { 'data-holds': true }) : nothing('No job has failed or waits for a retry.')),
    ];
  },
});
