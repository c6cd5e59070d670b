// The page of the schedules, with their next and last firings.

import { get, newKey, session, withQuery } from './api.js';
import { h } from './dom.js';
import { act, ago, badge, card, change, date, dialog, nothing, stackedTable, until } from './parts.js';
import { jobLink, queuePage, sectionHeading, typeLink } from './queue.js';

// The key makes a second click after a lost answer find the job of the first.
function runNow({ name, type }) {
  const path = withQuery('api/schedules/fire', { name, key: newKey() });
  dialog(`Run ${name} now`, h('p', `This saves one job of the type ${type}. The schedule's next time stays as it is.`), 'Run now', () => change('POST', path));
}

function row(schedule, now) {
  const { name, type, cron, next_at, paused, last_firing, last_state } = schedule;
  const togglePause = () => act('POST', withQuery(`api/schedules/${paused ? 'resume' : 'pause'}`, { name }));
  return [
    name, h('strong', name), [h('code', cron.expression), ' ', h('small', cron.zone ?? 'UTC')], h('a', { href: typeLink(type) }, type),
    paused ? badge('paused') : h('span', { title: date(next_at) }, `next ${until(next_at, now)}`),
    last_firing ? h('span', { title: date(last_firing.at) }, `last ${ago(last_firing.at, now)} `, jobLink(last_firing.job_id), ' ', last_state && badge(last_state)) : 'never fired',
    !session.readOnly && h('span.row', h('button.small', { onclick: () => runNow(schedule) }, 'Run now'), h('button.small', { onclick: togglePause }, paused ? 'Resume' : 'Pause')),
  ];
}

export default queuePage({
  load: () => get('api/schedules'),

  view({ schedules, now }) {
    const rows = schedules.toSorted((a, b) => a.name.localeCompare(b.name)).map(schedule => row(schedule, now));
    return [
      sectionHeading('Schedules'),
      card('Schedules', rows.length ? stackedTable(['Name', 'Cron', 'Type', 'Next firing', 'Last firing', ''], rows)
        : nothing(['There are none. An application sets one with ', h('code', 'Queue::schedule'), '.'])),
    ];
  },
});
