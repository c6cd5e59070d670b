// The resumable run of a job: its pipeline's graph, the timeline of its steps, and its signals.

import { session } from './api.js';
import { h } from './dom.js';
import { graph } from './graph.js';
import { badge, card, change, count, counted, date, dialog, duration, field, indented, jsonField, jsonIn, nothing, problem, stackedTable, timelineRow, tone } from './parts.js';
import { orderGraph } from './pipeline-graph.js';
import { ifInState, ifUnchanged, jobLink, stateBadge } from './queue.js';

// A component with several calls shows the first of these statuses that any of them has.
const STATUSES = ['failed', 'waiting', 'pending', 'undone', 'discarded', 'recovered', 'done', 'skipped'];

export const awaitedSignal = job => job.waiting?.match(/the signal `(.+?)`/)?.[1];

export function signalButton(job) {
  const awaited = awaitedSignal(job);
  const fields = () => [field('Name', h('input', { name: 'signal', required: true, value: awaited ?? '' })), jsonField('Value, as JSON', 'value', 'null')];
  const send = ({ elements: { signal, value } }) =>
    change('POST', ifInState(job, `api/jobs/${job.id}/signals/${encodeURIComponent(signal.value.trim())}`), jsonIn(value));
  return h(`button.${awaited ? 'primary' : ''}`, { disabled: ['COMPLETE', 'FAILED'].includes(job.state), onclick: () => dialog(`Signal job #${job.id}`, fields(), 'Send', send) }, 'Send a signal');
}

function retryFrom(job, step) {
  const question = h('p', `The run repeats ${step.id} and all that comes after it, with new uids. Nothing is undone first.`);
  dialog(`Retry job #${job.id}`, question, 'Retry', () => change('POST', ifUnchanged(job, `api/jobs/${job.id}/retry-from`, { step: step.id })));
}

// Says what has become of some calls, for their component's node in the graph.
function describe(calls) {
  const status = STATUSES.find(status => calls.some(call => call.status === status));
  if (!status) return { lines: [['not reached']], kind: 'source' };
  const matching = calls.filter(call => call.status === status).length;
  return { lines: [[calls.length > 1 ? `${matching} of ${calls.length} ${status}` : status, tone(status)]], kind: tone(status) };
}

// Draws the pipeline that the job's workers run. Without a live worker, only the recorded steps are known.
export function runGraph({ graph: pipeline, steps }) {
  const byComponent = Map.groupBy(steps, step => step.id.split('/')[0]);
  if (!pipeline) {
    const nodes = [...byComponent].map(([title, calls]) => ({ title, tag: '', ...describe(calls) }));
    const edges = nodes.slice(1).map((_, from) => ({ from, to: from + 1 }));
    return nodes.length > 0 && card(['Recorded steps', h('small', 'the whole pipeline is known only while a worker runs')], h('div.scrolls', { 'data-centres': true }, graph('The recorded steps', nodes, edges)));
  }
  const callsOf = ({ id, undoes }) => (undoes == null ? (byComponent.get(id) ?? []) : steps.map(step => step.undo).filter(undo => undo?.id === id));
  return card(['Pipeline', h('small', pipeline.name)], orderGraph(pipeline, component => describe(callsOf(component))));
}

function childList(step, children) {
  const shown = step.children.map(id => {
    const child = children.find(child => child.id === id);
    return h('span', jobLink(id), ' ', child && stateBadge(child));
  });
  return h('p.row', 'Children:', shown, step.child_count > shown.length && `and ${count(step.child_count - shown.length)} more`);
}

function undoLine({ id, status, ended_at, failures, until, error }) {
  const attempts = failures > 0 && ` after ${counted(failures, 'failed attempt')}`;
  return [h('p', 'Undo ', h('strong', id), ' ', badge(status), attempts, until ? `, next at ${date(until)}` : ` at ${date(ended_at)}`), error && problem(error)];
}

// Builds the row of one call, on a timeline that runs from `start` to `end`.
function stepRow(step, job, run, [start, end]) {
  const { id, objects = [], status, started_at, ended_at, until, result, error, failures, undo } = step;
  const ms = started_at ? (ended_at || end) - started_at : null;
  const bars = [started_at && { start: started_at - start, ms, status, isFaint: !ended_at }, undo && { start: undo.ended_at - start, ms: 0, status: 'undone' }];
  const canRetry = !session.readOnly && job.state !== 'ACTIVE';
  return timelineRow(
    [h('strong', id), objects.map(index => h('span.muted', `object ${index + 1}`)), badge(status)], bars.filter(Boolean), Math.max(1, end - start), duration(ms),
    status === 'waiting' && h('p', job.waiting ? `The run waits for ${job.waiting}` : 'The step was waiting', until && `, until ${date(until)} at the latest`, '.'),
    failures > 0 && h('p.muted', `This step has failed in ${counted(failures, 'attempt')}.`),
    result && h('pre', indented(result)),
    error && problem(error),
    step.child_count > 0 && childList(step, run.children),
    undo && undoLine(undo),
    canRetry && h('p', h('button.small', { onclick: () => retryFrom(job, step), 'aria-label': `Retry from ${id}` }, 'Retry from here')));
}

export function runCards(job, run, now) {
  const { steps, steps_left_out, signals } = run;
  const times = steps.flatMap(step => [step.started_at, step.ended_at, step.undo?.ended_at]).filter(Boolean);
  const isOver = ['COMPLETE', 'FAILED'].includes(job.state);
  const span = [Math.min(now, ...times), Math.max(isOver && times.length ? 0 : now, ...times)];
  return [
    card(['Timeline', h('small', duration(span[1] - span[0]))],
      steps.length ? h('ol.timeline', steps.map(step => stepRow(step, job, run, span))) : nothing('No step has been recorded yet.'),
      steps_left_out > 0 && h('p.muted', `${counted(steps_left_out, 'more call')} are not shown.`)),
    signals.length > 0 && card('Signals', stackedTable(['Name', 'Received', 'Value'], signals.map(({ name, at, value }, index) => [index, name, date(at), h('code.wraps', value)]))),
  ];
}
