// Sends requests to the server, with the token if the user has entered one.

// The state that all pages share. `app.js` fills it in: `refresh` loads the data again, and `redraw` only draws it again.
// `jobsHash` is the address of the list of jobs that was open last.
export const session = { readOnly: false, jobsHash: '#/jobs', refresh() {}, redraw() {} };

// A request that failed. The status is 0 if the server could not be reached, or did not answer in time.
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// How many milliseconds a request may take. The server gives up on a store sooner, and then says so.
const TIMEOUT = 8000;
// A request with a body gets a further millisecond for this many characters.
const CHARACTERS_PER_MILLISECOND = 100;

// All tabs share the token. One site can have several dashboards, so the key has the path of this one.
export const TOKEN_KEY = `pipeline-token ${new URL('..', import.meta.url).pathname}`;
export const signIn = token => localStorage.setItem(TOKEN_KEY, token);
export const signOut = () => localStorage.removeItem(TOKEN_KEY);
export const hasToken = () => localStorage.getItem(TOKEN_KEY) !== null;

// Returns a random idempotency key. `randomUUID` is missing on a page that is served over plain HTTP.
export const newKey = () => `dashboard-${crypto.getRandomValues(new Uint32Array(4)).join('-')}`;

// Appends the parameters that have a value to the path.
export function withQuery(path, query) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return parameters ? `${path}?${parameters}` : path;
}

async function send(method, path, options) {
  const headers = hasToken() ? { authorization: `Bearer ${localStorage.getItem(TOKEN_KEY)}` } : {};
  const response = await fetch(new URL(`../${path}`, import.meta.url), { method, headers, ...options });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, error ?? `The server answered ${response.status}.`);
}

// Turns a failure of the network into an `ApiError`.
function rethrow(error) {
  if (error instanceof ApiError) throw error;
  throw new ApiError(0, error.name === 'TimeoutError' ? 'The server does not answer.' : 'The server cannot be reached.');
}

export function call(method, path, body, timeout = TIMEOUT) {
  const signal = AbortSignal.timeout(timeout + Math.ceil((body?.length ?? 0) / CHARACTERS_PER_MILLISECOND));
  return send(method, path, { body, signal }).then(response => (response.status === 204 ? {} : response.json())).catch(rethrow);
}

export const get = path => call('GET', path);

// Posts the body, and calls `onEvent` for each server-sent event of the response. `EventSource` cannot send a token or a body.
export const listen = (path, body, signal, onEvent) => readEvents(path, body, signal, onEvent).catch(rethrow);

async function readEvents(path, body, signal, onEvent) {
  const reader = (await send('POST', path, { body, signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', part; !(part = await reader.read()).done; ) {
    const events = (rest + part.value).split('\n\n');
    rest = events.pop();
    for (const event of events) {
      const [, name, data] = /^event: (\w+)\ndata: (.*)$/s.exec(event) ?? [];
      if (name) onEvent(name, JSON.parse(data));
    }
  }
}
