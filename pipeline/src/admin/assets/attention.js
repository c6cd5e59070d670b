// Finds what needs an operator's attention. Each finding is `[name, href, badge, reason]`.

import { badge, count, counted, duration, percent } from './parts.js';
import { lastError } from './pipelines.js';
import { jobsLink } from './queue.js';
import { total } from './streams.js';

function* ofPipeline({ name, components }, index) {
  for (const component of components) {
    const { id, circuit, calls } = component;
    const link = [`${name} › ${id}`, `#/pipelines/${index}${calls.failed ? '?runs=failed' : ''}`];
    if (circuit && circuit !== 'closed') yield [...link, badge(circuit, `breaker ${circuit}`), lastError(component)];
    else if (calls.error_share > 0) yield [...link, badge(calls.failed ? 'failed' : 'recovered', `${percent(calls.error_share)} errors`), calls.last_error];
  }
}

// The calls of a durable sink are jobs, whose type is named after the pipeline and the sink.
function* ofJobType({ name, paused, counts, workers, reader, longest_wait, reasons }) {
  const finding = (state, what, why) => [`Jobs › ${name}`, jobsLink({ type: name, state }), what, why ?? reasons[state]];
  const waiting = `${counted(counts.inactive, 'job')} waiting${longest_wait ? `, the oldest for ${duration(longest_wait)}` : ''}`;
  if (counts.retrying) yield finding('retrying', badge('failed', `${count(counts.retrying)} failing, to be retried`));
  else if (reasons.active) yield finding('active', badge('recovered', 'running again after a failure'));
  if (counts.stuck) yield finding('stuck', badge('stuck', counted(counts.stuck, 'stuck run')));
  if (counts.holds_sequence) yield finding('holds_sequence', badge('failed', counted(counts.holds_sequence, 'held sequence')));
  if (counts.failed > counts.holds_sequence) yield finding('failed', badge('failed', `${count(counts.failed)} failed`));
  if (paused) yield finding(null, badge('paused'), waiting);
  else if (counts.inactive && !workers && !reader) yield finding('inactive', badge('failed', 'no worker'), waiting);
}

function* ofStream(stream, index) {
  const [link, rejected] = [[stream.name, `#/streams/${index}`], total(stream, 'rejected', 'unreadable')];
  if (stream.error) yield [...link, badge('failed'), stream.error];
  else if (rejected) yield [...link, badge('recovered', `${count(rejected)} rejected`), stream.last_rejection ?? 'They went to the dead letters'];
}

export function findings({ pipelines, streams, queue }) {
  return [...pipelines.map(ofPipeline), ...(queue?.types ?? []).map(ofJobType), ...streams.map(ofStream)].flatMap(found => [...found]);
}
