// The page of one pipeline: its graph, its components and its runs.

import { get } from './api.js';
import { h } from './dom.js';
import { graph } from './graph.js';
import { badge, brief, card, clock, count, duration, empty, heading, nothing, percent, rate, table, tabs, tile, tiles, tone } from './parts.js';

const LISTS = ['recent', 'failed', 'slowest'];

// Returns the node of a component for `graph`.
function node({ id, family, signature, wrappers, traits, circuit, calls }) {
  const errors = calls.failed + calls.recovered;
  const lines = [
    [`${brief(calls.total)} calls · ${brief(errors)} errors`, calls.error_share > 0 ? (calls.failed ? 'bad' : 'warn') : ''],
    [calls.total ? `p50 ${duration(calls.p50)} · p99 ${duration(calls.p99)}` : 'not called yet'],
    circuit && [`breaker ${circuit}`, tone(circuit)],
    !circuit && traits.length + wrappers.length > 0 && [[...traits, ...wrappers].join(' · ')],
  ];
  const kind = circuit === 'open' || calls.error_share >= 0.25 ? 'bad' : calls.error_share > 0 ? 'warn' : '';
  return { title: id, tag: family, hint: signature, lines: lines.filter(Boolean), kind, layer: 1 };
}

function flowGraph({ name, input, components, flows }) {
  const nodes = [...components.map(node), { title: input, tag: 'input', lines: [], kind: 'source' }];
  if (flows.some(flow => flow.from === 'inherited')) nodes.push({ title: 'earlier runs', tag: '', lines: [], kind: 'source' });
  const start = from => ({ input: components.length, inherited: components.length + 1 })[from] ?? from;
  const edges = [...Map.groupBy(flows, ({ from, to }) => `${from} ${to}`).values()].map(([{ from, to }], index, all) => ({
    from: start(from), to, isDashed: from === 'inherited', label: from !== 'input' && [...new Set(all[index].map(flow => flow.type))].join(', '),
  }));
  return h('div.scrolls', { tabindex: 0 }, graph(`How data flows through ${name}`, nodes, edges));
}

function runList(runs, index, { components }, which) {
  if (!runs.length) return nothing(which === 'failed' ? 'No run has failed.' : 'It has not run yet.');
  return h('ol.runs', { 'data-holds': true, 'data-key': which }, runs.map(({ id, started_at, ms, status, error, failed_component }) =>
    h('li', { 'data-key': `run ${id}` },
      h('a', { href: `#/pipelines/${index}/runs/${id}` },
        badge(error && status === 'done' ? 'failed' : status, error && status === 'done' ? 'sink failed' : status),
        h('span', `#${id}`), h('span.muted', clock(started_at)), h('span.figure', duration(ms)),
        error && h('span.clip.why', failed_component == null ? '' : `${components[failed_component].id}: `, error)))));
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
        card('Data flow', flowGraph(pipeline)),
        card(['Runs', tabs('Runs', LISTS.map(name => [name, `#/pipelines/${index}?runs=${name}`, name === which]))], runList(runs[which], index, pipeline, which))),
      card('Components', table(
        ['Id', '#Calls', '#Failed', '#Recovered', '#Retries', '#p50', '#p95', '#p99', 'Wrappers', 'Last error'],
        pipeline.components.map(({ id, location, wrappers, calls }) => [
          id, h('strong', { title: location }, id), ...[calls.total, calls.failed, calls.recovered, calls.retries].map(count),
          ...[calls.p50, calls.p95, calls.p99].map(duration), h('span.muted', wrappers.join(', ')), h('span.clip', { title: calls.last_error }, calls.last_error),
        ]))),
    ];
  },
};
