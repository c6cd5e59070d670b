// Sends requests to the server, with the token if the user has entered one.

// The state that all pages share. `app.js` fills it in: `refresh` loads the data again, and `redraw` only draws it again.
export const session = { readOnly: false, refresh() {}, redraw() {} };

// A request that failed. The status is 0 if the server could not be reached.
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const signIn = token => sessionStorage.setItem('pipeline-token', token);
export const hasToken = () => sessionStorage.getItem('pipeline-token') !== null;

// Appends the parameters that have a value to the path.
export function withQuery(path, query) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return parameters ? `${path}?${parameters}` : path;
}

async function send(method, path, options) {
  const headers = hasToken() ? { authorization: `Bearer ${sessionStorage.getItem('pipeline-token')}` } : {};
  const response = await fetch(new URL(`../${path}`, import.meta.url), { method, headers, ...options }).catch(() => {
    throw new ApiError(0, 'The server cannot be reached.');
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, error ?? `The server answered ${response.status}.`);
}

export async function call(method, path, body) {
  const response = await send(method, path, { body });
  return response.status === 204 ? {} : response.json();
}

export const get = path => call('GET', path);

// Posts the body, and calls `onEvent` for each server-sent event of the response. `EventSource` cannot send a token or a body.
export async function listen(path, body, signal, onEvent) {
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
