// What the pages about jobs share: their links, their heading and the chart of attempts.

import { session, withQuery } from './api.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import { badge, count, empty, heading, nothing, sum, tabs } from './parts.js';

const SECTIONS = [['Jobs', '#/jobs'], ['Failures', '#/jobs/failures'], ['Workers', '#/jobs/workers'], ['Schedules', '#/jobs/schedules']];
const COLOURS = { complete: 'good', failed: 'bad' };
const [BUCKET, MINUTE, DAY_MINUTES] = [2000, 60_000, 1440];

export const PRIORITIES = ['critical', 'high', 'medium', 'normal', 'low'].map(name => [name, name]);

export const jobsLink = query => withQuery('#/jobs', query);
export const typeLink = type => withQuery('#/jobs/type', { type });
export const jobLink = id => h('a', { href: `#/jobs/${id}` }, `#${id}`);
export const stateBadge = job => badge(job.shown_state, job.cancelling ? 'cancelling' : job.shown_state);
export const totalOf = (types, state) => sum(types.map(type => type.counts[state]));
export const progress = job => h('span.progress', h('progress', { max: 100, value: job.progress, 'aria-label': 'Progress' }), `${job.progress}%`);

// Makes a request apply only if the job is still in the state that is on the screen.
export const ifInState = (job, path, query) => withQuery(path, { ...query, if_state: job.state.toLowerCase() });

// Makes a request that runs a job apply only if nothing at all has happened to the job since it was shown.
export const ifUnchanged = (job, path, query) => ifInState(job, path, { ...query, if_updated_at: job.updated_at });

// Builds the heading of one of the `SECTIONS`.
export function sectionHeading(title, ...beside) {
  return heading(title, tabs('Pages about jobs', SECTIONS.map(([name, href]) => [name, href, name === title])), beside);
}

// Makes a page that is loaded and shown only if the dashboard has a job queue.
export function queuePage(page) {
  return {
    ...page,
    load: route => session.hasJobs && page.load(route),
    view: (data, route) => (data ? page.view(data, route) : empty('No job queue', ['An application shows its own with ', h('code', 'Admin::queue'), '.'])),
  };
}

// Draws the attempts of the last five minutes.
export function throughput({ throughput, now }) {
  const points = throughput.map(point => ({ ...point, until: point.time + BUCKET }));
  return points.length ? chart('Attempts per second', points, now, COLOURS) : nothing('Counting…');
}

// Draws the attempts of the last day. The store leaves out the minutes that had none.
export function lastDay({ minutes, now }) {
  const byStart = new Map(minutes.map(minute => [minute.start, minute]));
  const last = Math.max(now - (now % MINUTE), minutes.at(-1)?.start ?? 0);
  const points = Array.from({ length: DAY_MINUTES }, (_, index) => {
    const time = last - (DAY_MINUTES - 1 - index) * MINUTE;
    const { complete = 0, failed = 0 } = byStart.get(time) ?? {};
    return { time, until: time + MINUTE, value: { complete, failed } };
  });
  const totalIn = name => count(sum(minutes.map(minute => minute[name])));
  return [chart('Attempts per minute', points, last, COLOURS), h('p.muted', `In the last day, ${totalIn('complete')} completed and ${totalIn('failed')} failed.`)];
}
