// Finds the page for the address, and reloads its data every second.
//
// Each page is a module that exports `load(route)`, which fetches its data, and `view(data, route)`, which returns its
// elements. It may also export `leave()`, which is called when the address changes, and `missingTitle` for a 404.

import { TOKEN_KEY, get, hasToken, session, signIn, signOut } from './api.js';
import { isPaused, setPageProblem, watchServer } from './connection.js';
import { h, morphChildren } from './dom.js';
import failures from './failures.js';
import jobType from './job-type.js';
import job from './job.js';
import jobs from './jobs.js';
import overview from './overview.js';
import { empty, field } from './parts.js';
import pipelines from './pipelines.js';
import query from './query.js';
import run from './run.js';
import schedules from './schedules.js';
import streams from './streams.js';
import workers from './workers.js';

const ROUTES = [
  [/^$/, overview],
  [/^pipelines(?:\/(\d+))?$/, pipelines],
  [/^pipelines\/runs$/, run],
  [/^jobs$/, jobs],
  [/^jobs\/(\d+)$/, job],
  [/^jobs\/failures$/, failures],
  [/^jobs\/schedules$/, schedules],
  [/^jobs\/type$/, jobType],
  [/^jobs\/workers$/, workers],
  [/^streams(?:\/(\d+))?$/, streams],
  [/^query$/, query],
];
const notFoundPage = { load() {}, view: () => empty('There is no such page', h('a', { href: '#/' }, 'Go to the overview')) };

const [main, signOutButton] = ['main', '#sign-out'].map(selector => document.querySelector(selector));
let current, timer;
let loadCount = 0;
const centred = new WeakSet();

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
  const data = await ensureCapabilities().then(() => page.load(route)).catch(error => void (problem = error));
  if (load !== loadCount) return;
  const keepsPage = problem && current.hasData && problem.status !== 401 && problem.status !== 404;
  setPageProblem(keepsPage ? problem.message : null);
  signOutButton.hidden = !hasToken() || problem?.status === 401;
  if (!keepsPage) {
    current.hasData = !problem;
    session.redraw = () => route.isCurrent() && show(problem ? errorView(problem) : page.view(data, route));
    session.redraw();
  }
  if (problem?.status !== 401) timer = setTimeout(tick, 1000);
}

// Asks the server what this dashboard can do, unless that is known already.
async function ensureCapabilities() {
  if (!session.version) setCapabilities(await get('api/about'));
}

function setCapabilities({ version, read_only, has_jobs, query_events }) {
  Object.assign(session, { version, readOnly: read_only, hasJobs: has_jobs, queryEvents: query_events });
  document.querySelector('#read-only').hidden = !read_only;
}

// Drops all that the page holds, and loads it again with the token as it is now.
function restart() {
  document.querySelector('dialog')?.close();
  session.version = null;
  open();
}

// Refreshes the page, or waits while the user has paused it or the tab is hidden.
function tick() {
  if (!isPaused() && !document.hidden) refresh();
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
  // A graph that is wider than the screen opens at its middle, where its first nodes are.
  for (const box of main.querySelectorAll('[data-centres]')) {
    if (!centred.has(box)) box.scrollLeft = (box.scrollWidth - box.clientWidth) / 2;
    centred.add(box);
  }
  if (hadFocus && !main.contains(document.activeElement)) (hadFocus.closest('.paging') ? main.querySelector('[type=search]') : main)?.focus();
  document.title = [main.querySelector('h1')?.firstChild.textContent, 'pipeline'].filter(Boolean).join(' · ');
}

// Returns what is shown in place of a page that could not be loaded. For a 401 that is the sign-in form.
function errorView({ status, message }) {
  if (status !== 401) {
    const title = status === 404 ? (current.page.missingTitle ?? 'Not found') : 'This cannot be shown';
    return empty(title, message, h('button', { onclick: () => history.back() }, 'Go back'));
  }
  const onsubmit = event => {
    event.preventDefault();
    signIn(event.target.token.value.trim());
    restart();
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
signOutButton.onclick = () => {
  signOut();
  restart();
};
addEventListener('storage', event => event.key === TOKEN_KEY && restart());
document.querySelector('#skip').onclick = () => main.focus();
session.refresh = refresh;
addEventListener('hashchange', open);
addEventListener('resize', () => session.redraw());
open();
watchServer((about, isBack) => {
  if (about) setCapabilities(about);
  if (isBack && !isPaused()) refresh();
});
