// Keeps messages coming for a set of filters, through any outage.

import { Refusal, pause, topicQuery } from './api.js';
import { readEvents } from './sse.js';

const RETRY_MS = 2000;
/** Last values are read again after a gap, but no more often than this. */
const REFRESH_MS = 10000;

export class Feed {
  #api;
  #filters;
  #listener;
  #stop = new AbortController();
  #refreshing = false;
  #refreshAgain = false;

  /**
   * The listener has onMessage(message, at) for live messages, onLastValue(message,
   * at, askedAt) for cached ones, and onState(tone, text, reason). Times are performance.now().
   */
  constructor(api, filters, listener) {
    this.#api = api;
    this.#filters = filters;
    this.#listener = listener;
    this.#run();
  }

  stop() {
    this.#stop.abort();
  }

  async #run() {
    const { signal } = this.#stop;
    // QoS 0 asks the broker for nothing beyond what the daemon has subscribed to.
    const path = `mqtt-sse?${topicQuery(...this.#filters)}&qos=0&envelope=true&pipeline=false`;
    while (!signal.aborted) {
      let refusal;
      try {
        const response = await this.#api.request(path, { signal });
        this.#listener.onState('good', 'Live');
        this.#refresh();
        await readEvents(response, (type, data) => this.#onEvent(type, data));
      } catch (failure) {
        if (failure instanceof Refusal) refusal = failure;
      }
      if (signal.aborted) return;
      if (refusal) this.#refresh();
      this.#listener.onState('warn', refusal ? 'Not live' : 'Reconnecting', refusal?.message);
      await pause(RETRY_MS);
    }
  }

  #onEvent(type, data) {
    if (type === 'gap') this.#refresh();
    if (type !== 'mqtt-message') return;
    const message = JSON.parse(data);
    if (message.replay) this.#lastValue(message, Infinity);
    else this.#listener.onMessage(message, performance.now());
  }

  #lastValue(message, askedAt) {
    const age = Math.max(this.#api.now() - Date.parse(message.receivedAt), 0);
    this.#listener.onLastValue(message, performance.now() - age, askedAt);
  }

  /** The stream replays last values only if it is configured to, and may lose some. */
  async #refresh() {
    this.#refreshAgain = true;
    if (this.#refreshing) return;
    this.#refreshing = true;
    const { signal } = this.#stop;
    while (this.#refreshAgain && !signal.aborted) {
      this.#refreshAgain = false;
      for (const filter of this.#filters) {
        const askedAt = performance.now();
        // Nothing cached is a 404, and the stream reports any other failure.
        const cached = await this.#api.json(`mqtt?${topicQuery(filter)}`, { signal }).catch(() => []);
        for (const message of [cached].flat()) this.#lastValue(message, askedAt);
      }
      await pause(REFRESH_MS);
    }
    this.#refreshing = false;
  }
}
