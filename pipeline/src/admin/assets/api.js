// Talks to the server.

export const session = { readOnly: false, refresh() {}, redraw() {} };

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const signIn = token => sessionStorage.setItem('pipeline-token', token);
export const hasToken = () => sessionStorage.getItem('pipeline-token') !== null;

export function withQuery(path, query) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return given ? `${path}?${given}` : path;
}

async function send(method, path, options) {
  const headers = hasToken() ? { authorization: `Bearer ${sessionStorage.getItem('pipeline-token')}` } : {};
  const response = await fetch(new URL(`../${path}`, import.meta.url), { method, headers, ...options }).catch(() => {
    throw new Refused(0, 'The server cannot be reached.');
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Refused(response.status, error ?? `The server answered ${response.status}.`);
}

export async function call(method, path, body) {
  const response = await send(method, path, { body });
  return response.status === 204 ? {} : response.json();
}

export const get = path => call('GET', path);

// Server-sent events. `EventSource` cannot send a token or a body.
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
