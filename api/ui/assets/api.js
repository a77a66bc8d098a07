// The daemon's public API, as one signed-in user.

const TIMEOUT_MS = 5000;

/** The API's root. It follows the page, so that a proxy may add a prefix. */
export const root = new URL('.', location.origin + location.pathname);

/** An answer other than 2xx. Any other error means that there was no answer. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Builds "topic=a&topic=b". The result is also safe inside single quotes, in a shell or a script. */
export function topicQuery(...filters) {
  const encode = (filter) => encodeURIComponent(filter).replaceAll('%2F', '/').replaceAll("'", '%27');
  return filters.map((filter) => `topic=${encode(filter)}`).join('&');
}

export class Api {
  #authorization;
  #clockOffset = 0;

  constructor(authorization) {
    this.#authorization = authorization;
  }

  get usesToken() {
    return this.#authorization.startsWith('Bearer ');
  }

  /** The gateway's wall clock, to within a second. It may be far from the browser's. */
  now() {
    return performance.now() + this.#clockOffset;
  }

  /**
   * Credentials travel only in this header. The browser is never given any to
   * remember, so it has none to attach to a request that another site makes.
   */
  async request(path, { method = 'GET', signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
    const response = await fetch(new URL(path, root), {
      method, signal, cache: 'no-store', credentials: 'omit', headers: { Authorization: this.#authorization },
    });
    if (!response.ok) {
      const body = await response.json().catch(() => ({}));
      throw new Refusal(response.status, body.error ?? body.msg ?? `The answer was HTTP ${response.status}.`);
    }
    const date = Date.parse(response.headers.get('Date'));
    if (date) this.#clockOffset = date + 1000 - performance.now(); // the header is rounded down
    return response;
  }

  async json(path, options) {
    return (await this.request(path, options)).json();
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
