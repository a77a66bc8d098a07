// What status said since the page was opened: the backlog for its chart, and counters for rates.

import { MAX_SPAN_MS } from './chart.js';

/** Rates are means over about this long. */
const RATE_MS = 5000;

export class History {
  /** Points for drawChart. */
  backlog = [];
  #recent = [];
  #changedAt = {};

  add(at, { broker, buffer, mongo }) {
    const sample = {
      at,
      received: broker.messagesReceived,
      accepted: buffer?.accepted ?? 0,
      stored: mongo ? mongo.written + mongo.duplicates : 0,
      refused: mongo?.deadLetters ?? 0,
      dropped: buffer?.dropped ?? 0,
    };
    if (sample.received < this.#recent.at(-1)?.received) this.interrupt(); // the daemon has restarted
    for (const counter of ['received', 'accepted', 'stored', 'refused']) {
      if (sample[counter] !== this.#recent.at(-1)?.[counter]) this.#changedAt[counter] = at;
    }

    this.backlog.push({ at, value: buffer?.size ?? 0, gap: this.#recent.length === 0 });
    while (at - this.backlog[0].at > MAX_SPAN_MS) this.backlog.shift();
    this.#recent.push(sample);
    while (this.#recent.length > 2 && at - this.#recent[0].at > RATE_MS) this.#recent.shift();
  }

  /** Keeps rates and the chart's line from reaching across a time without answers. */
  interrupt() {
    this.#recent = [];
  }

  /** Returns a counter's growth a second, or undefined until there are two samples. */
  rate(counter) {
    if (this.#recent.length < 2) return undefined;
    const [first, last] = [this.#recent[0], this.#recent.at(-1)];
    return (Math.max(last[counter] - first[counter], 0) * 1000) / (last.at - first.at);
  }

  /** For how long, as far as this page has seen, a counter has stood still. */
  quietSeconds(counter) {
    return (this.#recent.at(-1).at - this.#changedAt[counter]) / 1000;
  }
}
