// The page of one workflow: its graph and its counts.

import { get } from './api.js';
import { h } from './dom.js';
import { graph } from './graph.js';
import { ago, badge, brief, card, count, date, empty, heading, problem, rate, sum, table, tabs, tile, tiles } from './parts.js';

// Sums the named counts over all tasks of a workflow.
export const total = ({ tasks }, ...names) => sum(tasks.flatMap(({ counts }) => names.map(name => counts[name])));

// Returns how many segments were late. One segment can be late in several tasks, so this names the task with the most.
export function late({ tasks }) {
  const [most, next] = tasks.filter(({ counts }) => counts.late).sort((a, b) => b.counts.late - a.counts.late);
  return [count(most?.counts.late ?? 0), next && h('small', ` in ${most.name}`)];
}

// A key that would be a time between 1973 and 2286 is shown as one.
const watermark = key => (key == null ? '–' : key > 1e11 && key < 1e13 ? date(key) : count(key));
const rejected = counts => counts.rejected + counts.unreadable;

// Returns the node of a task for `graph`.
function node({ name, role, details, watermark: key, counts }, taskRate) {
  const lines = [
    details.length > 0 && [details.join(' · ')],
    [`${taskRate} · ${brief(counts.queued)} queued`],
    key != null && [`watermark ${watermark(key).split(', ').at(-1)}`],
    counts.late + rejected(counts) > 0 && [`${brief(counts.late)} late · ${brief(rejected(counts))} rejected`, 'warn'],
    counts.unrouted + counts.duplicates > 0 && [`${brief(counts.unrouted)} unrouted · ${brief(counts.duplicates)} duplicates`],
  ];
  return { title: name, tag: role, lines: lines.filter(Boolean), kind: role === 'input' ? 'source' : '', layer: role === 'dead letters' ? 1 : 0 };
}

function partitions({ partitions }) {
  return card(['Partitions', h('small', 'the counts above are those of this process')], table(['#Partition', 'Owner', '#Lag'], partitions.map(({ number, owner, is_own, lag }) => [
    number, number, owner ? [owner, ' ', is_own && badge('running', 'this process')] : badge('stopped', 'none'), lag == null ? '–' : count(lag),
  ])));
}

export default {
  load: () => get('api/streams'),

  view({ streams, now }, { parts: [index = 0] }) {
    const stream = streams[index];
    if (!stream && streams.length) return empty('There is no such stream', h('a', { href: '#/streams' }, 'Go to the first'));
    if (!stream) {
      return empty('No streams', ['An application shows its own with ', h('code', 'Admin::workflow'), ', and the command with ', h('code', 'pipeline run --listen'), '.']);
    }
    const taskRates = stream.tasks.map(({ name, counts }) => rate(`task ${index} ${name}`, counts.received, now));
    const edges = stream.links.map(({ from, to, label, is_for_errors }) => ({ from, to, label, isDashed: is_for_errors }));
    const deadLetterTask = stream.tasks.findIndex(({ role }) => role === 'dead letters');
    stream.tasks.forEach(({ counts }, from) => deadLetterTask >= 0 && rejected(counts) > 0 && edges.push({ from, to: deadLetterTask, isDashed: true }));
    const rejectedCount = total(stream, 'rejected', 'unreadable');
    return [
      heading([stream.name, badge(stream.status)], streams.length > 1 && tabs('Streams', streams.map(({ name }, other) => [name, `#/streams/${other}`, other == index]))),
      stream.error && problem(stream.error),
      tiles([
        tile('Rate', rate(`stream ${index}`, total(stream, 'read'), now)), tile('Read', count(total(stream, 'read'))), tile('Queued', count(total(stream, 'queued'))),
        tile('Late', late(stream)), tile('Unrouted', count(total(stream, 'unrouted'))), tile('Duplicates', count(total(stream, 'duplicates'))),
        tile('Rejected', count(rejectedCount), { kind: rejectedCount ? 'warn' : '' }),
        tile('Checkpoint', stream.checkpoint ? ago(stream.checkpoint, now) : 'none'),
      ]),
      stream.partitions?.length > 0 && partitions(stream),
      stream.tasks.length > 0 && [
        card('Workflow', h('div.scrolls', { tabindex: 0, 'data-centres': true }, graph(`The tasks of ${stream.name}`, stream.tasks.map((task, at) => node(task, taskRates[at])), edges))),
        card('Tasks', table(
          ['Task', '#Rate', '#Received', '#Queued', '#Filtered', '#Unrouted', '#Duplicates', '#Unmatched', '#Written', '#Fired', '#Late', '#Rejected', '#Replays', '#Groups', '#Watermark'],
          stream.tasks.map(({ name, counts, watermark: key }, at) => [
            name, h('strong', name), taskRates[at],
            ...[counts.received, counts.queued, counts.filtered, counts.unrouted, counts.duplicates, counts.without_match].map(count),
            ...[counts.written, counts.fired, counts.late, rejected(counts), counts.replayed, counts.groups].map(count),
            watermark(key),
          ]))),
      ],
      stream.last_rejection && card('Last rejection', h('pre', stream.last_rejection)),
      stream.warnings.length > 0 && card('Warnings', h('pre', stream.warnings.join('\n'))),
    ];
  },
};
