// Watches whether the server and its job store answer, and says so in the header. It does that on every page, and also while paused.

import { call } from './api.js';
import { clock } from './parts.js';

// The milliseconds between two checks, and those after which a check fails.
const [INTERVAL, TIMEOUT] = [1000, 3000];

const [live, outage] = ['#live', '#outage'].map(selector => document.querySelector(selector));
let serverProblem, storeProblem, pageProblem, answeredAt;

export const isPaused = () => live.ariaPressed !== 'true';
export const isOffline = () => Boolean(serverProblem);

// Says why the page's own data could not be loaded again. Without a message, the data is current.
export function setPageProblem(message) {
  pageProblem = message;
  showStatus();
}

function showStatus() {
  const problem = serverProblem ?? storeProblem ?? pageProblem;
  const since = serverProblem && answeredAt ? ` Its last answer came at ${clock(answeredAt)}.` : '';
  const text = problem ? `What you see may be out of date. ${problem}${since}` : '';
  // A screen reader repeats an alert whenever its text is set.
  if (outage.textContent !== text) outage.textContent = text;
  outage.hidden = !problem;
  live.textContent = serverProblem ? 'Offline' : isPaused() ? 'Paused' : problem ? 'Stale' : 'Live';
  live.classList.toggle('bad', Boolean(problem));
}

// Checks the server again and again. `onAnswer` gets what the dashboard can do, and whether an outage has just ended.
export async function watchServer(onAnswer) {
  if (!document.hidden) {
    const wasOffline = isOffline();
    let about;
    try {
      about = await call('GET', 'api/about', undefined, TIMEOUT);
      serverProblem = null;
      storeProblem = about.is_store_down ? 'The job store does not answer.' : null;
    } catch (error) {
      // A server that asks for a token is there. A proxy answers with another error for a server that is gone.
      serverProblem = error.status === 401 ? null : error.message;
    }
    if (!serverProblem) {
      answeredAt = Date.now();
      onAnswer(about, wasOffline);
    }
    showStatus();
  }
  setTimeout(watchServer, INTERVAL, onAnswer);
}

live.onclick = () => {
  live.ariaPressed = isPaused();
  showStatus();
};
