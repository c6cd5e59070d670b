// Finds the page for the address, and reloads its data every second.
//
// Each page is a module that exports `load(route)`, which fetches its data, and `view(data, route)`, which returns its
// elements. It may also export `leave()`, which is called when the address changes.

import { get, hasToken, session, signIn } from './api.js';
import { h, morphChildren } from './dom.js';
import job from './job.js';
import jobs from './jobs.js';
import overview from './overview.js';
import { empty, field } from './parts.js';
import pipelines from './pipelines.js';
import query from './query.js';
import run from './run.js';
import streams from './streams.js';

const ROUTES = [
  [/^$/, overview],
  [/^pipelines(?:\/(\d+))?$/, pipelines],
  [/^pipelines\/(\d+)\/runs\/(\d+)$/, run],
  [/^jobs$/, jobs],
  [/^jobs\/(\d+)$/, job],
  [/^streams(?:\/(\d+))?$/, streams],
  [/^query$/, query],
];
const notFoundPage = { load() {}, view: () => empty('There is no such page', h('a', { href: '#/' }, 'Go to the overview')) };

const [main, live, outage] = ['main', '#live', '#outage'].map(selector => document.querySelector(selector));
let current, timer;
let loadCount = 0;

// Switches to the page that the address names.
function open() {
  const [, path, search] = /^#?\/?([^?]*)(.*)$/.exec(location.hash);
  const [pattern, page] = ROUTES.find(([pattern]) => pattern.test(path)) ?? [/^/, notFoundPage];
  const route = { parts: pattern.exec(path).slice(1), query: Object.fromEntries(new URLSearchParams(search)) };
  const isNewPath = current?.path !== path;
  current?.page.leave?.();
  current = { path, page, route, isNewPath };
  for (const link of document.querySelectorAll('.top nav a')) {
    link.ariaCurrent = link.hash === `#/${path.split('/')[0]}` ? 'page' : null;
  }
  refresh();
}

// Loads and draws the current page. If a reload fails, the old data stays on the screen under a notice.
async function refresh() {
  const load = ++loadCount;
  const { page, route } = current;
  route.isCurrent = () => load === loadCount;
  clearTimeout(timer);
  let problem;
  const data = await loadCapabilities().then(() => page.load(route)).catch(error => void (problem = error));
  if (load !== loadCount) return;
  const keepsPage = problem && current.hasData && problem.status !== 401 && problem.status !== 404;
  outage.hidden = !keepsPage;
  if (keepsPage) outage.textContent = `What you see may be out of date: ${problem.message}`;
  else {
    current.hasData = !problem;
    session.redraw = () => route.isCurrent() && show(problem ? errorView(problem) : page.view(data, route));
    session.redraw();
  }
  if (problem?.status !== 401) timer = setTimeout(tick, 1000);
}

// Asks the server what this dashboard can do, unless that is known already.
async function loadCapabilities() {
  if (session.version) return;
  const { version, read_only, has_jobs } = await get('api/about');
  Object.assign(session, { version, readOnly: read_only, hasJobs: has_jobs });
  document.querySelector('#read-only').hidden = !read_only;
}

// Refreshes the page, or waits while the user has paused it or the tab is hidden.
function tick() {
  if (live.ariaPressed === 'true' && !document.hidden) refresh();
  else timer = setTimeout(tick, 250);
}

// Updates the screen to `content`, and keeps the keyboard focus in a useful place.
function show(content) {
  if (current.isNewPath) {
    const hadPage = main.querySelector('h1');
    main.replaceChildren();
    scrollTo(0, 0);
    if (hadPage) main.focus({ preventScroll: true });
    current.isNewPath = false;
  }
  const hadFocus = main.contains(document.activeElement) && document.activeElement;
  morphChildren(main, h('div', content));
  if (hadFocus && !main.contains(document.activeElement)) (hadFocus.closest('.paging') ? main.querySelector('[type=search]') : main)?.focus();
  document.title = [main.querySelector('h1')?.firstChild.textContent, 'pipeline'].filter(Boolean).join(' · ');
}

// Returns what is shown in place of a page that could not be loaded. For a 401 that is the sign-in form.
function errorView({ status, message }) {
  if (status !== 401) return empty(status === 404 ? 'Not found' : 'This cannot be shown', message, h('button', { onclick: () => history.back() }, 'Go back'));
  const onsubmit = event => {
    event.preventDefault();
    signIn(event.target.token.value.trim());
    refresh();
  };
  return h('form.card.sign-in', { onsubmit },
    h('h1', 'Sign in'),
    field('Token', h('input', { name: 'token', type: 'password', required: true, pattern: '[ -~]+', autofocus: true })),
    hasToken() && h('p.bad', { role: 'alert' }, message),
    h('button.primary', 'Sign in'));
}

const root = document.documentElement;
root.dataset.theme = localStorage.getItem('pipeline-theme') ?? '';
document.querySelector('#theme').onclick = () => {
  const isDark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.setItem('pipeline-theme', (root.dataset.theme = isDark ? 'light' : 'dark'));
};
live.onclick = () => {
  live.ariaPressed = live.ariaPressed !== 'true';
  live.textContent = live.ariaPressed === 'true' ? 'Live' : 'Paused';
};
document.querySelector('#skip').onclick = () => main.focus();
session.refresh = refresh;
addEventListener('hashchange', open);
addEventListener('resize', () => session.redraw());
open();
