// The overview page: what is failing, and then a summary of all pipelines, jobs and streams.

import { get, session } from './api.js';
import { findings } from './attention.js';
import { h } from './dom.js';
import { ago, badge, card, count, duration, empty, heading, nothing, problem, rate, reason, stackedTable, table } from './parts.js';
import { throughput, totalOf } from './queue.js';
import { late, total } from './streams.js';

// Names the component with the highest 95th percentile.
function slowest({ components }) {
  const [first] = components.filter(({ calls }) => calls.total).sort((a, b) => b.calls.p95 - a.calls.p95);
  return first ? `${first.id}, ${duration(first.calls.p95)}` : '–';
}

export default {
  async load() {
    const queue = session.hasJobs ? get('api/queue?reasons=true').catch(({ message }) => ({ error: message })) : null;
    return Object.assign({}, ...(await Promise.all([get('api/pipelines'), get('api/streams')])), { queue: await queue });
  },

  view(data) {
    const { pipelines, streams, queue, now } = data;
    if (!pipelines.length && !streams.length && !queue) {
      return empty('Nothing to show yet', ['Give the dashboard a ', h('code', '.pipeline(..)'), ', a ', h('code', '.queue(..)'), ' or a ', h('code', '.workflow(..)'), '.']);
    }
    const attention = findings(data).map(([name, href, what, why], index) => [index, h('a', { href }, name), what, reason(why)]);
    return [
      heading('Overview'),
      card('Needs attention',
        queue?.error && problem(queue.error),
        attention.length ? stackedTable(['Where', 'What', 'Why'], attention) : !queue?.error && nothing('Nothing is failing.')),
      pipelines.length > 0 && card('Pipelines', table(
        ['Name', '#Rate', '#Runs', '#Failed', '#Median', '#p95', 'Slowest at p95'],
        pipelines.map((pipeline, index) => {
          const { total, failed, p50, p95 } = pipeline.runs;
          const link = h('a', { href: `#/pipelines/${index}` }, pipeline.name);
          return [index, link, rate(`pipeline ${index}`, total, now), count(total), count(failed), duration(p50), duration(p95), slowest(pipeline)];
        }))),
      queue?.types && card(
        [h('a', { href: '#/jobs' }, 'Jobs'), h('small', ['inactive', 'active', 'retrying', 'scheduled'].map(state => `${count(totalOf(queue.types, state))} ${state}`).join(' · '))],
        throughput(queue)),
      streams.length > 0 && card('Streams', table(
        ['Name', 'State', '#Rate', '#Read', '#Queued', '#Late', 'Checkpoint'],
        streams.map((stream, index) => [
          index, h('a', { href: `#/streams/${index}` }, stream.name), badge(stream.status), rate(`stream ${index}`, total(stream, 'read'), now),
          ...['read', 'queued'].map(name => count(total(stream, name))), late(stream), stream.checkpoint ? ago(stream.checkpoint, now) : 'none',
        ]))),
    ];
  },
};
