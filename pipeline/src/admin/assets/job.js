// The page of one job: its data and its log, and what can be done to it. Each action carries the state on the screen.

import { get, session } from './api.js';
import { h } from './dom.js';
import { act, card, change, date, dialog, duration, facts, heading, indented, jsonField, jsonIn, nothing, problem, select } from './parts.js';
import { PRIORITIES, ifInState, ifUnchanged, jobLink, jobsLink, progress, stateBadge, typeLink } from './queue.js';
import { awaitedSignal, runCards, runGraph, signalButton } from './resumable.js';

function editAndRetry(job) {
  const advice = h('p.muted', 'The job gets all its attempts back.');
  dialog(`Retry job #${job.id}`, [jsonField('Data, as JSON', 'data', indented(job.data)), advice], 'Retry', ({ elements: { data } }) =>
    change('POST', ifUnchanged(job, `api/jobs/${job.id}/retry-with`), jsonIn(data)));
}

function remove(job) {
  dialog(`Remove job #${job.id}`, h('p', 'Its data, log and result go with it. This cannot be undone.'), 'Remove', async () => {
    await change('DELETE', ifInState(job, `job/${job.id}`));
    location.replace(session.jobsHash);
  });
}

// Waking does nothing for such a run.
const onlyAwaitsSignal = job => Boolean(awaitedSignal(job)) && !job.waiting.includes('the sleep');

function actions(job, run) {
  const { id, state } = job;
  const canRetry = !['INACTIVE', 'ACTIVE'].includes(state);
  return [
    state === 'DELAYED'
      ? h(`button.${awaitedSignal(job) ? '' : 'primary'}`, { onclick: () => act('POST', ifUnchanged(job, `api/jobs/${id}/wake`)), disabled: onlyAwaitsSignal(job) }, job.waiting ? 'Wake' : 'Run now')
      : h('button.primary', { disabled: !canRetry, onclick: () => act('POST', ifUnchanged(job, `inactive/${id}`), `job ${id} queued again`) }, state === 'COMPLETE' ? 'Run again' : 'Retry'),
    h('button', { disabled: !canRetry || job.is_data_cut, title: job.is_data_cut && 'The data is too large to edit here', onclick: () => editAndRetry(job) }, 'Edit and retry'),
    run && signalButton(job),
    h('button', { disabled: ['COMPLETE', 'FAILED'].includes(state), onclick: () => act('POST', ifInState(job, `api/jobs/${id}/cancel`)) }, 'Cancel'),
    h('button.bad', { onclick: () => remove(job) }, 'Remove'),
  ];
}

// Builds the box for the job's priority. It goes back to the stored priority if the change is refused.
function priorityBox(job) {
  const priority = job.priority.toLowerCase();
  const onchange = async ({ target }) => {
    if (!(await act('PUT', ifInState(job, `job/${job.id}/priority/${target.value}`)))) target.value = priority;
    target.blur();
  };
  return session.readOnly ? priority : select({ name: 'priority', 'aria-label': 'Priority', onchange }, PRIORITIES, priority);
}

function about({ job, worker, now }) {
  const { type, group, sequence } = job;
  const place = job.holds_sequence ? ' (held until this job is retried or removed)' : job.blocked && ' (waiting behind an earlier job)';
  return facts([
    ['Type', h('a', { href: typeLink(type) }, type)],
    job.parent && ['Parent', jobLink(job.parent)],
    group && ['Group', h('a', { href: jobsLink({ type, group }) }, group)],
    sequence && ['Sequence', [h('a', { href: jobsLink({ type, sequence }) }, sequence), place]],
    ['Progress', progress(job)],
    ['Priority', priorityBox(job)],
    ['Attempts', `${job.attempts} failed, of ${job.max_attempts} allowed`],
    job.lost_leases > 0 && ['Workers lost', job.lost_leases],
    job.backoff && ['Backoff', `${job.backoff.type}, ${duration(job.backoff.delay ?? job.delay)}`],
    job.ttl > 0 && ['Time limit', duration(job.ttl)],
    ['Created', date(job.created_at)],
    job.waiting && ['Waiting for', job.waiting],
    job.state === 'DELAYED' && job.promote_at > 0 && ['Due', date(job.promote_at)],
    ['Started', date(job.started_at)],
    worker && ['Worker', h('a', { href: '#/jobs/workers' }, `${worker.host}:${worker.process_id}`)],
    job.failed_at > 0 && [job.cancelled ? 'Cancelled' : 'Last failed', date(job.failed_at)],
    job.started_at > 0 && (job.state === 'ACTIVE' ? ['Running for', duration(Math.max(0, now - job.started_at))] : ['Took', duration(job.duration)]),
  ]);
}

// Shows the job's error as a problem only while the job is still failed, retrying or stuck.
function lastError({ error, cancelled, state, shown_state }, run) {
  if (cancelled) return run && problem(error);
  const isCurrent = state === 'FAILED' || ['retrying', 'stuck'].includes(shown_state);
  return isCurrent ? problem(error) : h('p.earlier', `An earlier attempt failed: ${error}`);
}

export default {
  load: ({ parts: [id] }) => get(`api/jobs/${id}`),

  view(data) {
    const { job, log, run, now } = data;
    return [
      h('a.back', { href: session.jobsHash }, '← Jobs'),
      heading([`Job #${job.id}`, stateBadge(job)], !session.readOnly && actions(job, run)),
      job.error && lastError(job, run),
      h(`div.split.${run ? 'has-run' : ''}`, { 'data-key': 'job' },
        h('div',
          run && h('div', { 'data-key': 'run' }, runCards(job, run, now)),
          card('Data', h('pre', { id: 'data', tabindex: 0 }, indented(job.data))),
          job.result && card('Result', h('pre', { id: 'result', tabindex: 0 }, indented(job.result))),
          card('Log', log.length ? h('pre', { id: 'log', tabindex: 0 }, log.join('\n')) : nothing('It has logged nothing.'))),
        h('div', card('About', about(data)), run && runGraph(run))),
    ];
  },
};
