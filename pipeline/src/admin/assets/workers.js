// The page of the live workers, with the jobs that each holds.

import { get } from './api.js';
import { h } from './dom.js';
import { ago, card, count, duration, nothing, stackedTable } from './parts.js';
import { jobLink, queuePage, sectionHeading, typeLink } from './queue.js';

const SHOWN_JOBS = 10;

// Lists the jobs that have been running longest, each with its time so far.
function heldJobs(jobs, now) {
  const oldest = jobs.toSorted((a, b) => a.started_at - b.started_at).slice(0, SHOWN_JOBS);
  const items = oldest.map(job => h('span', jobLink(job.id), ' ', h('small', duration(Math.max(0, now - job.started_at)))));
  return h('span.row', items, jobs.length > items.length && `and ${count(jobs.length - items.length)} more`);
}

export default queuePage({
  load: () => get('api/workers'),

  view({ workers, jobs, is_complete, now }) {
    const byWorker = Map.groupBy(jobs, job => job.worker);
    const rows = workers.map(({ id, type, host, process_id, slots, held_jobs, started_at, seen_at }) => {
      const held = byWorker.get(id) ?? [];
      // With very many active jobs the server lists only some, so the worker's own last count is closer.
      const busy = `${count(is_complete ? held.length : held_jobs)} of ${count(slots)}`;
      return [id, h('a', { href: typeLink(type) }, type), `${host}:${process_id}`, busy, ago(started_at, now), ago(seen_at, now), heldJobs(held, now)];
    });
    return [
      sectionHeading('Workers'),
      card('Live workers', rows.length ? stackedTable(['Type', 'Process', '#Busy', '#Started', '#Seen', 'Jobs'], rows) : nothing('No worker is running.')),
      byWorker.has(null) && card(['Active jobs without a live worker', h('small', 'they return to the queue when their leases end')], heldJobs(byWorker.get(null), now)),
    ];
  },
});
