// Selects rows of the list of jobs, and changes the selected jobs or all that match the list's filter.

import { call, get, session, withQuery } from './api.js';
import { h } from './dom.js';
import { count, counted, dialog, toast } from './parts.js';

const UNFINISHED = ['inactive', 'active', 'delayed', 'scheduled', 'waiting', 'retrying', 'stuck'];
// Each action's name and past tense, and whether it can apply to the jobs in a state of the filter.
const ACTIONS = [
  { name: 'retry', label: 'Retry', done: 'Retried', applies: state => !['inactive', 'active'].includes(state) },
  { name: 'cancel', label: 'Cancel', done: 'Cancelled', applies: state => !state || UNFINISHED.includes(state) },
  { name: 'remove', label: 'Remove', done: 'Removed', applies: () => true },
];

// The selected jobs by id, each as it stood when it was selected.
const selected = new Map();
// The rows that were on the screen when the first was selected. They stay, so that new jobs do not push them away.
let heldRows = [];
let changes = 0;

// Counts the bulk changes so far. A list must show its new rows after one, even if it is being held still.
export const changeCount = () => changes;
export const clearSelection = () => selected.clear();

// Returns the rows to show: these jobs, or else the rows among which the user is selecting, as far as they are known.
export function withSelected(jobs) {
  heldRows = selected.size ? heldRows.map(row => jobs.find(job => job.id === row.id) ?? row) : jobs;
  return heldRows;
}

function checkbox(label, jobs) {
  if (session.readOnly) return null;
  const onchange = event => {
    // A row that was being held still under the pointer may have left the list.
    heldRows = [...heldRows, ...jobs.filter(job => heldRows.every(row => row.id !== job.id))].sort((a, b) => b.id - a.id);
    jobs.forEach(job => (event.target.checked ? selected.set(job.id, job) : selected.delete(job.id)));
    session.redraw();
  };
  return h('input', { type: 'checkbox', 'aria-label': label, checked: jobs.length > 0 && jobs.every(job => selected.has(job.id)), onchange });
}

export const selectBox = job => checkbox(`Select job ${job.id}`, [job]);
export const selectAllBox = jobs => checkbox('Select all on this page', jobs);

// Asks for confirmation, runs `change`, and reports how many jobs it has changed. `change` adds to the counts it is given.
function confirm({ label, done }, question, change) {
  const status = h('p.muted', { role: 'status' });
  dialog(`${label} jobs`, [h('p', question), status], label, async form => {
    const counts = { changed: 0, skipped: 0 };
    const add = ({ changed, skipped }) => {
      Object.assign(counts, { changed: counts.changed + changed, skipped: counts.skipped + skipped });
      status.textContent = `${done} ${counted(counts.changed, 'job')} so far.`;
    };
    await change(add, () => form.isConnected);
    toast(`${done} ${counted(counts.changed, 'job')}${counts.skipped ? `, and left ${count(counts.skipped)} alone for their state` : ''}`, '');
    selected.clear();
    changes++;
    session.refresh();
  });
}

function changeSelected(action) {
  const chosen = [...selected.values()];
  const isRetry = action.name === 'retry';
  const jobs = chosen.map(job => `${job.id}:${job.state.toLowerCase()}${isRetry ? `:${job.updated_at}` : ''}`).join();
  const complete = chosen.filter(job => job.state === 'COMPLETE').length;
  const warning = isRetry && complete ? ` That includes ${counted(complete, 'complete job')}, which would run again.` : '';
  const question = `${action.label} ${counted(chosen.length, 'selected job')}?${warning} A job that has changed since you selected it is left alone.`;
  confirm(action, question, async add => add(await call('POST', withQuery(`api/selected-jobs/${action.name}`, { jobs }))));
}

async function countNow(filter, newest) {
  const { count, next } = await get(withQuery('api/job-count', { ...filter, before: newest + 1 }));
  return { number: count, isExact: !next };
}

// The server changes some jobs with each request. Closing the dialog stops the rest.
async function changeMatching(action, filter, shownTotal, newest) {
  // The count of a search is as old as the search, and more jobs may match by now.
  const total = shownTotal.isScanned ? await countNow(filter, newest).catch(error => toast(error.message, 'bad')) : shownTotal;
  if (!total) return;
  const scope = action.name === 'retry' && !filter.state ? 'the failed jobs among ' : '';
  const jobs = total.isExact ? counted(total.number, 'job') : `${count(total.number)} or more jobs`;
  const question = `${action.label} ${scope}the ${jobs} in this list, on all its pages? Jobs that are saved from now on are left alone.`;
  confirm(action, question, async (add, isOpen) => {
    for (let rest = {}; rest && isOpen(); ) {
      const answer = await call('POST', withQuery(`api/matching-jobs/${action.name}`, { ...filter, before: newest + 1, ...rest }));
      add(answer);
      ({ rest } = answer);
    }
  });
}

// Builds the buttons for the selection if there is one, and otherwise for all jobs that the filter finds.
export function bulkActions(filter, total, newest) {
  if (session.readOnly || (!total.number && !selected.size)) return null;
  const button = action => (selected.size
    ? h('button.small', { onclick: () => changeSelected(action) }, `${action.label} selected`)
    : h('button.small', { onclick: () => changeMatching(action, filter, total, newest) }, `${action.label} all${action.name === 'retry' && !filter.state ? ' failed' : ''}`));
  const actions = ACTIONS.filter(action => selected.size || action.applies(filter.state));
  return h('div.row.bulk', { 'data-key': 'bulk' }, h('small', selected.size ? `${count(selected.size)} selected` : 'All pages'), actions.map(button));
}
