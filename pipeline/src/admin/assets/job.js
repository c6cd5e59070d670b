// The page of one job: its data and its log, and what can be done to it.

import { get, session } from './api.js';
import { h } from './dom.js';
import { PRIORITIES, jobsLink, progress } from './jobs.js';
import { act, badge, card, date, dialog, duration, facts, heading, nothing, problem, select } from './parts.js';

// Indents JSON token by token, since parsing would round its numbers and would fail on text that has been cut.
function indented(json) {
  let depth = 0;
  const line = () => `\n${'  '.repeat(Math.max(0, Math.min(depth, 20)))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, token => {
    if (token === '{' || token === '[') return depth++, token + line();
    if (token === '}' || token === ']') return depth--, line() + token;
    return token === ',' ? `,${line()}` : token === ':' ? ': ' : token[0] === '"' ? token : token.trim();
  });
}

function actions({ id, state }) {
  const remove = async () => (await act('DELETE', `job/${id}`)) && location.replace('#/jobs');
  const question = h('p', 'Its data, log and result go with it. This cannot be undone.');
  return [
    h('button.primary', { disabled: ['INACTIVE', 'ACTIVE'].includes(state), onclick: () => act('POST', `inactive/${id}`) }, { COMPLETE: 'Run again', DELAYED: 'Run now' }[state] ?? 'Retry'),
    h('button', { disabled: ['COMPLETE', 'FAILED'].includes(state), onclick: () => act('POST', `api/jobs/${id}/cancel`) }, 'Cancel'),
    h('button.bad', { onclick: () => dialog(`Remove job #${id}`, question, 'Remove', remove) }, 'Remove'),
  ];
}

export default {
  load: ({ parts: [id] }) => get(`api/jobs/${id}`),

  view({ job, log, now }) {
    const priority = job.priority.toLowerCase();
    const onchange = event => act('PUT', `job/${job.id}/priority/${event.target.value}`);
    return [
      h('a.back', { href: '#/jobs' }, '← Jobs'),
      heading([`Job #${job.id}`, badge(job.state)], !session.readOnly && actions(job)),
      job.error && problem(job.error),
      h('div.split', { 'data-key': 'job' },
        h('div',
          card('Data', h('pre', { id: 'data', tabindex: 0 }, indented(job.data))),
          job.result && card('Result', h('pre', { id: 'result', tabindex: 0 }, indented(job.result))),
          card('Log', log.length ? h('pre', { id: 'log', tabindex: 0 }, log.join('\n')) : nothing('It has logged nothing.'))),
        card('About', facts([
          ['Type', h('a', { href: jobsLink({ type: job.type }) }, job.type)],
          job.group && ['Group', job.group],
          job.sequence && ['Sequence', job.sequence + (job.holds_sequence ? ' (held until this job is retried or removed)' : job.blocked ? ' (waiting behind an earlier job)' : '')],
          ['Progress', progress(job)],
          ['Priority', session.readOnly ? priority : select({ 'aria-label': 'Priority', onchange }, PRIORITIES, priority)],
          ['Attempts', `${job.attempts} failed, of ${job.max_attempts} allowed`],
          job.lost_leases > 0 && ['Workers lost', job.lost_leases],
          job.backoff && ['Backoff', `${job.backoff.type}, ${duration(job.backoff.delay ?? job.delay)}`],
          job.ttl > 0 && ['Time limit', duration(job.ttl)],
          ['Created', date(job.created_at)],
          job.waiting && ['Waiting for', job.waiting],
          job.state === 'DELAYED' && job.promote_at > 0 && ['Due', date(job.promote_at)],
          ['Started', date(job.started_at)],
          job.failed_at > 0 && ['Last failed', date(job.failed_at)],
          job.started_at > 0 && (job.state === 'ACTIVE' ? ['Running for', duration(Math.max(0, now - job.started_at))] : ['Took', duration(job.duration)]),
        ]))),
    ];
  },
};
