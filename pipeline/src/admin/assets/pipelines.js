// The page of one pipeline: its graph, its components and its runs.

import { get, withQuery } from './api.js';
import { h } from './dom.js';
import { badge, brief, card, clock, count, duration, empty, heading, nothing, percent, rate, reason, stackedTable, tabs, tile, tiles, tone } from './parts.js';
import { pipelineGraph } from './pipeline-graph.js';

const LISTS = ['recent', 'failed', 'slowest'];

// Says how a component's calls are doing, for its node in the graph.
function describe({ circuit, calls }) {
  const errors = calls.failed + calls.recovered;
  const lines = [
    [`${brief(calls.total)} calls · ${brief(errors)} errors`, calls.error_share > 0 ? (calls.failed ? 'bad' : 'warn') : ''],
    [calls.total ? `p50 ${duration(calls.p50)} · p99 ${duration(calls.p99)}` : 'not called yet'],
    circuit && [`breaker ${circuit}`, tone(circuit)],
  ];
  const kind = circuit === 'open' || calls.error_share >= 0.25 ? 'bad' : calls.error_share > 0 ? 'warn' : '';
  return { lines: lines.filter(Boolean), kind };
}

// Returns a component's last error. While its breaker refuses calls, that is the error which has opened the breaker.
export function lastError({ circuit, circuit_failure, calls }) {
  if (!circuit || circuit === 'closed') return calls.last_error;
  return circuit_failure ? `The breaker's last failure: ${circuit_failure}` : 'Slow calls have opened the breaker';
}

function runList(runs, { components }, which) {
  if (!runs.length) return nothing(which === 'failed' ? 'No run has failed.' : 'It has not run yet.');
  return h('ol.runs', { 'data-holds': true, 'data-key': which }, runs.map(({ id, uid, started_at, ms, status, error, failed_component }) =>
    h('li', { 'data-key': `run ${id}` },
      h('a', { href: withQuery('#/pipelines/runs', { uid, number: id, started_at }) },
        badge(error && status === 'done' ? 'failed' : status, error && status === 'done' ? 'sink failed' : status),
        h('span', `#${id}`), h('span.muted', clock(started_at)), h('span.figure', duration(ms)),
        error && h('span.reason.why', failed_component == null ? '' : `${components[failed_component].id}: `, error)))));
}

export default {
  async load({ parts: [index = 0] }) {
    const all = await get('api/pipelines');
    return { ...all, runs: all.pipelines.length ? await get(`api/pipelines/${index}/runs`) : null };
  },

  view({ pipelines, runs, now }, { parts: [index = 0], query }) {
    const pipeline = pipelines[index];
    if (!pipeline) return empty('No pipelines', ['An application shows its own with ', h('code', 'Admin::pipeline'), '.']);
    const which = LISTS.find(name => name === query.runs) ?? 'recent';
    const { total, failed, p50, p99, error_share } = pipeline.runs;
    return [
      heading(pipeline.name, pipelines.length > 1 && tabs('Pipelines', pipelines.map(({ name }, other) => [name, `#/pipelines/${other}`, other == index]))),
      tiles([
        tile('Rate', rate(`pipeline ${index}`, total, now)), tile('Running', count(pipeline.running)), tile('Runs', count(total)),
        tile('Failed', [count(failed), error_share > 0 && h('small', `${percent(error_share)} lately`)], { kind: failed ? 'bad' : '' }),
        tile('Median', duration(p50)), tile('p99', duration(p99)),
      ]),
      h('div.split',
        card('Data flow', pipelineGraph(pipeline, describe)),
        card(['Runs', tabs('Runs', LISTS.map(name => [name, `#/pipelines/${index}?runs=${name}`, name === which]))], runList(runs[which], pipeline, which))),
      card('Components', stackedTable(
        ['Id', '#Calls', '#Failed', '#Recovered', '#Retries', '#p50', '#p95', '#p99', 'Wrappers', 'Last error'],
        pipeline.components.map(({ id, location, wrappers, calls }, at) => [
          id, h('strong', { title: location }, id), ...[calls.total, calls.failed, calls.recovered, calls.retries].map(count),
          ...[calls.p50, calls.p95, calls.p99].map(duration), h('span.muted', wrappers.join(', ')), reason(lastError(pipeline.components[at])),
        ]))),
    ];
  },
};
