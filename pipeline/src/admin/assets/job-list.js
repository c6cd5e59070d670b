// The list of jobs, with its filters, its count and its pages.

import { get, session, withQuery } from './api.js';
import { bulkActions, changeCount, clearSelection, selectAllBox, selectBox, withSelected } from './bulk.js';
import { h } from './dom.js';
import { ago, clock, counted, nothing, reason, select, stackedTable, sum, until } from './parts.js';
import { jobLink, jobsLink, progress, stateBadge, totalOf } from './queue.js';

// Each job is counted under exactly one of these.
const ALL_STATES = ['inactive', 'delayed', 'active', 'complete', 'failed', 'cancelled'];
// The server has no index for these filters, so it has to read the jobs.
const SCANNED = ['search', 'group', 'sequence', 'error'];
// A page stops asking the server to go on with a search after this many requests without a match.
const MAX_REQUESTS = 20;

const filterOf = ({ type, state, search, group, sequence, error }) => ({ type, state, search, group, sequence, error });
const needsScan = query => SCANNED.some(name => query[name]);

// The last search. It may read every job, so only the rows that it has found are read again each second.
let scan = null;

export function leaveList() {
  scan = null;
  clearSelection();
}

// Returns the job that a search for `#ID` names, in an array, if it has the chosen type.
async function findById({ type, search, before, after }) {
  const [, ids] = /^#(\d{1,15})$/.exec(search ?? '') ?? [];
  const { jobs } = ids && !before && !after ? await get(withQuery('api/job-rows', { ids })) : { jobs: [] };
  return jobs.filter(job => !type || job.type === type);
}

// Loads one page of jobs. The server searches only for a while and says where to continue, so this may ask several times.
async function loadPage({ query, isCurrent }) {
  const bound = query.after ? 'after' : 'before';
  const byId = await findById(query);
  let page = { next: query[bound] };
  for (let requests = 0; requests < MAX_REQUESTS; requests++) {
    page = await get(withQuery('api/jobs', { ...filterOf(query), [bound]: page.next }));
    if (!page.next || page.jobs.length || byId.length || !isCurrent()) break;
  }
  return { ...page, jobs: [...byId, ...page.jobs.filter(({ id }) => id !== byId[0]?.id)], foundAt: page.now };
}

// Counts the matches of a search in the background, for as long as the search is on the screen.
async function countMatches(search, query) {
  for (let before = search.page.newest + 1; before && search === scan; ) {
    const { count, next } = await get(withQuery('api/job-count', { ...filterOf(query), before }));
    search.matches += count;
    search.isCounted = !next;
    before = next;
  }
  session.redraw();
}

export async function loadList(route) {
  if (!needsScan(route.query)) return loadPage(route);
  if (scan?.route !== route || scan.changes !== changeCount()) {
    const page = await loadPage(route);
    if (!route.isCurrent()) return page;
    scan = { route, page, changes: changeCount(), matches: 0, isCounted: false };
    // If the count fails, the page goes on saying how many jobs match at least.
    countMatches(scan, route.query).catch(() => {});
    return page;
  }
  const { page } = scan;
  if (page.jobs.length) Object.assign(page, await get(withQuery('api/job-rows', { ids: page.jobs.map(job => job.id).join() })));
  return page;
}

// Returns how many jobs the filter finds, and whether there may be more.
function matchCount(types, query, page) {
  if (needsScan(query)) return { number: Math.max(scan?.matches ?? 0, page.jobs.length), isExact: scan?.isCounted, isScanned: true };
  const chosen = types.filter(({ name }) => !query.type || name === query.type);
  return { number: sum((query.state ? [query.state.toLowerCase()] : ALL_STATES).map(state => totalOf(chosen, state))), isExact: true };
}

function filters(types, query, { foundAt }) {
  const onsubmit = event => {
    event.preventDefault();
    const [earlier, { type, search }] = [location.hash, event.target.elements];
    location.hash = jobsLink({ ...query, before: null, after: null, type: type.value, search: search.value.trim() });
    scan = null;
    if (location.hash === earlier) session.refresh();
  };
  const names = [...new Set([...types.map(({ name }) => name), query.type].filter(Boolean))];
  const chips = ['state', 'group', 'sequence', 'error'].filter(name => query[name]).map(name =>
    h('a.chip', { href: jobsLink({ ...query, before: null, after: null, [name]: null }), title: 'Remove this filter' }, `${name}: ${query[name]} ×`));
  return h('form.row.filters', { onsubmit, role: 'search' },
    select({ name: 'type', 'aria-label': 'Type', onchange: event => event.target.form.requestSubmit() }, [['', 'All types'], ...names.map(name => [name, name])], query.type ?? ''),
    h('input', { name: 'search', type: 'search', value: query.search ?? '', placeholder: 'Words in the data or error, or #id', 'aria-label': 'Search' }),
    h('button', 'Search'),
    chips,
    Object.values(filterOf(query)).some(Boolean) && h('a', { href: '#/jobs' }, 'Clear'),
    needsScan(query) && h('small', `found at ${clock(foundAt)}`));
}

// Says what a job is doing, or why it is not.
function detail(job, now) {
  if (job.state === 'ACTIVE') return progress(job);
  if (job.waiting) return reason(`for ${job.waiting}`);
  const due = job.state === 'DELAYED' && h('small', `due ${until(job.promote_at, now)}`);
  return [job.error && !job.cancelled && h('span.bad', reason(job.error)), due, job.blocked && h('small', 'behind an earlier job of its sequence')];
}

// Builds the links to the newer and the older jobs. `next` goes on in the direction in which this page was read.
function paging({ jobs, next }, query, total) {
  const link = (text, bound) => h('a', { href: jobsLink({ ...query, before: null, after: null, ...bound }) }, text);
  const newer = query.after ? next : query.before && (jobs[0]?.id ?? query.before - 1);
  const older = query.after ? (jobs.at(-1)?.id ?? +query.after + 1) : next;
  return h('nav.row.paging', { 'aria-label': 'Pages', 'data-key': `pages ${query.before} ${query.after}` },
    h('span.muted', `${jobs.length} of ${total.isExact ? '' : 'at least '}${counted(total.number, 'job')}`),
    (query.before || query.after) && link('Newest', {}),
    newer ? link('← Newer', { after: newer }) : null,
    older ? link('Older →', { before: older }) : null);
}

export function jobList(page, types, query) {
  const { next, now, newest } = page;
  const jobs = withSelected(page.jobs);
  const rows = jobs.map(job => [
    job.id, [selectBox(job), jobLink(job.id)], job.type, stateBadge(job), detail(job, now), h('code.clip', job.data), job.priority.toLowerCase(), ago(job.updated_at, now),
  ]);
  const total = matchCount(types, query, page);
  const isFiltered = query.before || query.after || Object.values(filterOf(query)).some(Boolean);
  const columns = [[selectAllBox(jobs), 'Job'], 'Type', 'State', 'Progress or reason', 'Data', 'Priority', '#Changed'];
  return h('section.card', { 'data-key': 'list' },
    filters(types, query, page),
    bulkActions(filterOf(query), total, newest),
    rows.length ? stackedTable(columns, rows, { 'data-holds': changeCount(), 'data-key': location.hash })
      : nothing(next ? `None as far as #${next}.` : isFiltered ? 'No job matches.' : ['There are no jobs yet. Add one here, or with ', h('code', 'pipeline jobs add'), '.']),
    paging({ jobs, next }, query, total));
}
