// The overview page: what is failing, and then a summary of all pipelines, jobs and streams.

import { get, session } from './api.js';
import { h } from './dom.js';
import { jobsLink, throughput, totalOf } from './jobs.js';
import { ago, badge, card, count, duration, empty, heading, nothing, percent, problem, rate, table } from './parts.js';
import { total } from './streams.js';

// Yields `[name, href, badge, reason]` for each thing that needs attention.
function* problemsOf({ pipelines, streams, queue }) {
  for (const [index, { name, components }] of pipelines.entries()) {
    for (const { id, circuit, calls } of components) {
      const link = [`${name} › ${id}`, `#/pipelines/${index}?runs=failed`];
      if (circuit && circuit !== 'closed') yield [...link, badge(circuit, `breaker ${circuit}`), calls.last_error];
      else if (calls.error_share > 0) yield [...link, badge(calls.failed ? 'failed' : 'recovered', `${percent(calls.error_share)} errors`), calls.last_error];
    }
  }
  for (const { name, paused, counts } of queue?.types ?? []) {
    if (counts.failed) yield [`Jobs › ${name}`, jobsLink({ type: name, state: 'failed' }), badge('failed', `${count(counts.failed)} failed`), 'They wait to be retried or removed'];
    if (paused) yield [`Jobs › ${name}`, jobsLink({ type: name }), badge('paused'), `${count(counts.inactive)} are waiting`];
  }
  for (const [index, stream] of streams.entries()) {
    const [link, rejected] = [[stream.name, `#/streams/${index}`], total(stream, 'rejected', 'unreadable')];
    if (stream.error) yield [...link, badge('failed'), stream.error];
    else if (rejected) yield [...link, badge('recovered', `${count(rejected)} rejected`), 'They went to the dead letters'];
  }
}

// Names the component with the highest 95th percentile.
function slowest({ components }) {
  const [first] = components.filter(({ calls }) => calls.total).sort((a, b) => b.calls.p95 - a.calls.p95);
  return first ? `${first.id}, ${duration(first.calls.p95)}` : '–';
}

export default {
  async load() {
    const queue = session.hasJobs ? get('api/queue').catch(({ message }) => ({ error: message })) : null;
    return Object.assign({}, ...(await Promise.all([get('api/pipelines'), get('api/streams')])), { queue: await queue });
  },

  view(data) {
    const { pipelines, streams, queue, now } = data;
    if (!pipelines.length && !streams.length && !queue) {
      return empty('Nothing to show yet', ['Give the dashboard a ', h('code', '.pipeline(..)'), ', a ', h('code', '.queue(..)'), ' or a ', h('code', '.workflow(..)'), '.']);
    }
    const attention = [...problemsOf(data)].map(([name, href, what, why], index) => [index, h('a', { href }, name), what, h('span.clip', why)]);
    return [
      heading('Overview'),
      card('Needs attention',
        queue?.error && problem(queue.error),
        attention.length ? table(['Where', 'What', 'Why'], attention) : !queue?.error && nothing('Nothing is failing.')),
      pipelines.length > 0 && card('Pipelines', table(
        ['Name', '#Rate', '#Runs', '#Failed', '#Median', '#p95', 'Slowest at p95'],
        pipelines.map((pipeline, index) => {
          const { total, failed, p50, p95 } = pipeline.runs;
          const link = h('a', { href: `#/pipelines/${index}` }, pipeline.name);
          return [index, link, rate(`pipeline ${index}`, total, now), count(total), count(failed), duration(p50), duration(p95), slowest(pipeline)];
        }))),
      queue?.types && card(
        [h('a', { href: '#/jobs' }, 'Jobs'), h('small', ['inactive', 'active', 'delayed'].map(state => `${count(totalOf(queue.types, state))} ${state}`).join(' · '))],
        throughput(queue)),
      streams.length > 0 && card('Streams', table(
        ['Name', 'State', '#Rate', '#Read', '#Queued', '#Late', 'Checkpoint'],
        streams.map((stream, index) => [
          index, h('a', { href: `#/streams/${index}` }, stream.name), badge(stream.status), rate(`stream ${index}`, total(stream, 'read'), now),
          ...['read', 'queued', 'late'].map(name => count(total(stream, name))), stream.checkpoint ? ago(stream.checkpoint, now) : 'none',
        ]))),
    ];
  },
};
