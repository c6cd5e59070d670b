// The page of one run: a timeline, with what each call took and made.

import { get, withQuery } from './api.js';
import { h } from './dom.js';
import { badge, card, count, date, duration, facts, heading, nothing, problem, timelineRow, tone } from './parts.js';

// Describes which values a call took, and which it made.
function lineage(call, run, { components, flows }) {
  const isSeen = other => other.results > 0 && (other.object == null || call.object == null || other.object === call.object);
  const taken = flows
    .filter(({ from, to }) => to === call.component && (typeof from === 'string' || run.calls.some(other => other.component === from && isSeen(other))))
    .map(({ from, type }) => `${type} from ${components[from]?.id ?? (from === 'input' ? 'the input' : 'earlier runs')}`);
  const { makes } = components[call.component];
  const made = makes && !['failed', 'cancelled', 'waiting'].includes(call.status) && `made ${{ 0: 'no ', 1: '' }[call.results] ?? `${count(call.results)} × `}${makes}`;
  return [taken.length > 0 && `took ${[...new Set(taken)].join(', ')}`, made].filter(Boolean).join('; ');
}

function row(call, run, pipeline, length) {
  const number = index => (index === call.attempts.length - 1 ? call.attempt_count : index + 1);
  const isRetried = call.attempts.length > 1;
  return timelineRow(
    [h('strong', pipeline.components[call.component].id), call.object != null && h('span.muted', `object ${call.object + 1}`), badge(call.status)],
    isRetried ? [{ ...call, isFaint: true }, ...call.attempts] : [call], length, duration(call.ms),
    h('p.muted', lineage(call, run, pipeline)),
    call.values.map(value => h('pre', value)),
    isRetried && call.attempts.map(({ ms, status, error }, index) =>
      h('p', `Attempt ${number(index)}, ${duration(ms)}: `, h(`span.${tone(status)}`, error ?? (status === 'cancelled' ? 'cut short' : status)))),
    call.error && problem(call.error));
}

// Has the browser save the run as a file, with each call's component by its id.
function save(run, { name, components }) {
  const calls = run.calls.map(call => ({ ...call, component: components[call.component].id }));
  const file = new Blob([JSON.stringify({ pipeline: name, ...run, calls }, null, 2)], { type: 'application/json' });
  const href = URL.createObjectURL(file);
  h('a', { href, download: `run-${run.uid}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The run that was loaded last. It stays on the screen even after newer runs have pushed it out of the server's records.
let last = {};

export default {
  missingTitle: 'This run is no longer kept',

  leave: () => (last = {}),

  async load({ query: { uid = '', number, started_at } }) {
    try {
      last = await get(withQuery(`api/runs/${encodeURIComponent(uid)}`, { number, started_at }));
    } catch (error) {
      if (error.status !== 404 || !last.run) throw error;
      last.isGone = true;
    }
    return last;
  },

  view({ run, pipeline, index, isGone }) {
    const calls = run.calls.toSorted((a, b) => a.component - b.component || a.object - b.object);
    const length = Math.max(run.ms, ...calls.map(call => call.start + call.ms), 1e-6);
    const absent = pipeline.components.filter((_, component) => calls.every(call => call.component !== component));
    return [
      h('a.back', { href: `#/pipelines/${index}${run.error ? '?runs=failed' : ''}` }, `← ${pipeline.name}`),
      heading([`Run #${run.id}`, badge(run.status)], h('button', { onclick: () => save(run, pipeline) }, 'Save as JSON')),
      isGone && h('p.notice', 'The server no longer keeps this run. Save it before you leave the page.'),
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
