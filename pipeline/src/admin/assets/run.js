// The page of one run: a timeline, with what each call took and made.

import { get } from './api.js';
import { h, svg } from './dom.js';
import { badge, card, count, date, duration, facts, heading, nothing, problem, tone } from './parts.js';

// Draws a call, and its attempts if it was retried, on a track that stands for `length` milliseconds.
function bars(call, length) {
  const bar = ({ start, ms, status }, kind) =>
    svg(`rect.${kind}.${tone(status)}`, { x: `${Math.min(99.4, (100 * start) / length)}%`, width: `${Math.max(0.6, (100 * ms) / length)}%`, height: 14, rx: 3 });
  const isRetried = call.attempts.length > 1;
  return svg('svg.track', { height: 14, 'aria-hidden': 'true' }, bar(call, isRetried ? 'waiting' : ''), isRetried && call.attempts.map(attempt => bar(attempt, '')));
}

// Describes which values a call took, and which it made.
function lineage(call, run, { components, flows }) {
  const isSeen = other => other.results > 0 && (other.object == null || call.object == null || other.object === call.object);
  const taken = flows
    .filter(({ from, to }) => to === call.component && (typeof from === 'string' || run.calls.some(other => other.component === from && isSeen(other))))
    .map(({ from, type }) => `${type} from ${components[from]?.id ?? (from === 'input' ? 'the input' : 'earlier runs')}`);
  const { makes } = components[call.component];
  const made = makes && !['failed', 'cancelled'].includes(call.status) && `made ${{ 0: 'no ', 1: '' }[call.results] ?? `${count(call.results)} × `}${makes}`;
  return [taken.length > 0 && `took ${[...new Set(taken)].join(', ')}`, made].filter(Boolean).join('; ');
}

function row(call, run, pipeline, length) {
  const number = index => (index === call.attempts.length - 1 ? call.attempt_count : index + 1);
  return h('li',
    h('div.who', h('strong', pipeline.components[call.component].id), call.object != null && h('span.muted', `object ${call.object + 1}`), badge(call.status)),
    bars(call, length),
    h('span.figure', duration(call.ms)),
    h('div.about',
      h('p.muted', lineage(call, run, pipeline)),
      call.values.map(value => h('pre', value)),
      call.attempts.length > 1 && call.attempts.map(({ ms, status, error }, index) =>
        h('p', `Attempt ${number(index)}, ${duration(ms)}: `, h(`span.${tone(status)}`, error ?? (status === 'cancelled' ? 'cut short' : status)))),
      call.error && problem(call.error)));
}

// The run that was loaded last. It stays on the screen even after newer runs have pushed it out of the server's records.
let last = {};

export default {
  async load({ parts: [index, id] }) {
    const path = `api/pipelines/${index}/runs/${id}`;
    const run = await get(path).catch(error => (last.path === path && error.status === 404 ? last.run : Promise.reject(error)));
    return (last = { path, run, pipeline: last.path === path ? last.pipeline : (await get('api/pipelines')).pipelines[index] });
  },

  view({ run, pipeline }, { parts: [index] }) {
    const calls = run.calls.toSorted((a, b) => a.component - b.component || a.object - b.object);
    const length = Math.max(run.ms, ...calls.map(call => call.start + call.ms), 1e-6);
    const absent = pipeline.components.filter((_, component) => calls.every(call => call.component !== component));
    return [
      h('a.back', { href: `#/pipelines/${index}${run.error ? '?runs=failed' : ''}` }, `← ${pipeline.name}`),
      heading([`Run #${run.id}`, badge(run.status)]),
      run.error && problem(run.error),
      card(['Timeline', h('small', `0 to ${duration(length)}`)],
        calls.length ? h('ol.timeline', calls.map(call => row(call, run, pipeline, length))) : nothing('It made no call.'),
        run.calls_left_out > 0 ? h('p.muted', `${count(run.calls_left_out)} more calls were not recorded.`)
          : absent.length > 0 && h('p.muted', `Not called, or still running: ${absent.map(({ id }) => id).join(', ')}`)),
      card('About', facts([
        ['Started', date(run.started_at)], ['Took', duration(run.ms)], ['Uid', h('code', run.uid)], ['Author', run.author],
        run.tags && ['Tags', run.tags], ['Input', run.input ? h('pre', run.input) : h('span.muted', `${pipeline.input}, whose values are not recorded`)],
      ])),
    ];
  },
};
