// The picked topic: its last message, a plot of one number, and the lines that read it.

import { root, topicQuery } from './api.js';
import { drawChart } from './chart.js';
import { byId, setItems, setText } from './dom.js';
import * as format from './format.js';
import { numbers, readable } from './payload.js';

const PLOT_MS = 120000;
/** The plot keeps the lowest and highest value of each slot, so no spike is lost at any rate. */
const SLOT_MS = 100;
/** Fields that usually only count up, and make a dull first plot. */
const DULL = /(^|[._])(ts|time|timestamp|seq|sequence|id)$/i;

export class Detail {
  #api;
  #level;
  /** The last message in full, which the store may not have. */
  #message;
  #drawn;
  #fields = new Map();
  #field;
  #slots = [];

  constructor(api) {
    this.#api = api;
    byId('field').onchange = ({ target }) => {
      this.#field = target.value;
      this.#slots = [];
      this.#take(this.#message, this.#level.messageAt);
      this.draw();
    };
    for (const button of document.querySelectorAll('[data-copy]')) button.onclick = () => copy(button);
  }

  /** Shows a level of the store, or nothing. */
  show(level, userid) {
    this.#level = level;
    this.#field = undefined;
    this.#slots = [];
    byId('picked').hidden = !level;
    byId('no-detail').hidden = Boolean(level);
    if (!level) return;

    const { message } = level;
    const query = topicQuery(message.topic);
    const credentials = this.#api.usesToken ? '-H "Authorization: Bearer $TOKEN"' : `-u ${shellWord(userid)}`;
    setText(byId('detail-topic'), message.topic);
    setText(byId('curl-last'), `curl ${credentials} '${root}mqtt?${query}'`);
    setText(byId('curl-stream'), `curl -N ${credentials} '${root}mqtt-sse?${query}'`);
    setText(byId('event-source'), `new EventSource('${root}mqtt-sse?${query}&access_token=' + token)`
      + ".addEventListener('mqtt-message', (e) => console.log(e.data))");
    this.#take(message, level.messageAt);
    this.draw();
    if (message.cut) this.#fetchWhole(message);
  }

  /** Takes note of a message on any topic. */
  offer(message, at) {
    if (message.topic === this.#level?.message.topic) this.#take(message, at);
  }

  async #fetchWhole(part) {
    const whole = await this.#api.json(`mqtt?${topicQuery(part.topic)}`).catch(() => undefined); // the part stays
    if (whole && this.#message === part) this.#take(whole, this.#level.messageAt);
  }

  #take(message, at) {
    this.#message = message;
    this.#fields = numbers(message);
    const names = [...this.#fields.keys()];
    this.#field ??= names.find((name) => name === 'value') ?? names.find((name) => !DULL.test(name)) ?? names[0];
    const value = this.#fields.get(this.#field);
    if (value === undefined) return;

    const point = { at: Math.max(at, this.#slots.at(-1)?.start ?? at), value };
    const slot = this.#slots.at(-1);
    if (!slot || at - slot.start >= SLOT_MS) this.#slots.push({ start: at, low: point, high: point });
    else if (value < slot.low.value) slot.low = point;
    else if (value > slot.high.value) slot.high = point;
    while (at - this.#slots[0].start > PLOT_MS) this.#slots.shift();
  }

  draw() {
    if (!this.#level) return;
    const now = performance.now();
    const waited = (now - this.#level.messageAt) / 1000;
    setText(byId('detail-age'), waited < 1 ? 'just now' : `${format.duration(waited)} ago`);
    if (this.#drawn !== this.#message) {
      this.#drawn = this.#message;
      setText(byId('detail-facts'), facts(this.#message));
      setText(byId('payload'), readable(this.#message));
    }

    byId('plotted').hidden = this.#field === undefined;
    if (this.#field === undefined) return;
    const select = byId('field');
    setItems(select, [...new Set([...this.#fields.keys(), this.#field])], (name) => new Option(name, name));
    if (select.value !== this.#field) select.value = this.#field;
    setText(byId('field-value'), format.reading(this.#fields.get(this.#field)));
    const points = this.#slots.filter((slot) => now - slot.start < PLOT_MS)
      .flatMap(({ low, high }) => (low.at <= high.at ? [low, high] : [high, low]));
    drawChart(byId('plot'), points);
  }
}

function facts({ receivedAt, qos, retain, payloadEncoding, mqtt5 = {} }) {
  const { userProperties = [], ...properties } = mqtt5;
  return [
    `Received ${format.clockTime(new Date(receivedAt))}`,
    `QoS ${qos}`,
    retain && 'retained',
    payloadEncoding === 'base64' && 'binary, shown as base64',
    ...Object.entries(properties).map(([name, value]) => `${name}: ${value}`),
    ...userProperties.map(({ name, value }) => `${name}: ${value}`),
  ].filter(Boolean).join(' · ');
}

const shellWord = (text) => (/^[\w.@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** navigator.clipboard does not exist on plain HTTP, which is how most gateways are opened. */
function copy(button) {
  getSelection().selectAllChildren(byId(button.dataset.copy));
  if (!document.execCommand('copy')) return;
  setText(button, 'Copied');
  setTimeout(() => setText(button, 'Copy'), 1500);
}
