// The dead letters, a page at a time, with replay and delete. Only for the role admin.

import { Refusal } from './api.js';
import { byId, element, setAttributes, setItems, setText, setTone } from './dom.js';
import * as format from './format.js';
import { readable } from './payload.js';

const PATH = 'mqtt/dead-letter';
const PAGE_SIZE = 10;
/** The daemon waits for MongoDB, which may be slow. */
const TIMEOUT_MS = 30000;

export class DeadLetters {
  #api;
  #section = byId('dead-letters');
  /** The cursors of the pages before this one, and then of this one. The first page has none. */
  #cursors = [];
  #next;
  #seen;
  /** Loads take turns, so that an old answer cannot replace a newer one. */
  #loading = Promise.resolve();
  #loads = 0;

  constructor(api) {
    this.#api = api;
    byId('refresh-letters').onclick = () => this.#turn(this.#cursors);
    byId('newer-letters').onclick = () => this.#turn(this.#cursors.slice(0, -1));
    byId('older-letters').onclick = () => this.#turn([...this.#cursors, this.#next]);
  }

  /** Asks MongoDB only when status hints at a change, and not under the user's hand. */
  update({ mongo }, user) {
    this.#section.hidden = !mongo || !user.roles.includes('admin');
    if (this.#section.hidden) return;
    const state = JSON.stringify([mongo.connected, mongo.deadLetters, user.filters]);
    const inUse = byId('letters').matches(':hover, :focus-within') || byId('confirm-delete').open;
    if (state === this.#seen || inUse || this.#loads > 0) return;
    this.#seen = state;
    if (mongo.connected) this.#load();
    else this.#show([], 'They cannot be listed while MongoDB is away.');
  }

  #turn(cursors) {
    this.#cursors = cursors;
    this.#report('idle', '');
    this.#load();
  }

  #load() {
    this.#loads++;
    this.#loading = this.#loading.then(async () => {
      const query = new URLSearchParams({ limit: PAGE_SIZE });
      if (this.#cursors.length > 0) query.set('after', this.#cursors.at(-1));
      try {
        const { items, next } = await this.#api.json(`${PATH}?${query}`, patiently());
        const paged = this.#cursors.length > 0 || next;
        this.#show(items, paged ? 'None on this page.' : 'None. A message that cannot be stored would be kept here.', next);
      } catch (failure) {
        this.#show([], `They cannot be listed. ${explain(failure)}`);
      }
      this.#loads--;
    });
    return this.#loading;
  }

  #show(letters, whenEmpty, next) {
    this.#next = next;
    byId('older-letters').hidden = !next;
    byId('newer-letters').hidden = this.#cursors.length === 0;
    setText(byId('no-letters'), letters.length > 0 ? '' : whenEmpty);
    setItems(byId('letters'), letters, (letter) => this.#row(letter));
  }

  #row(letter) {
    const { topic, database, collection, at, size, reason } = letter;
    const path = `${PATH}/${encodeURIComponent(letter.id)}`;
    const target = [database, collection].filter(Boolean).join('.');
    const payload = element('pre', '', letter.oversize ? 'The payload was too large to keep.' : readable(letter));
    const details = element('details', '',
      element('summary', 'clip', element('strong', '', topic),
        element('span', 'muted small', `${format.clockTime(new Date(at))} · ${format.bytes(size)} · for ${target}`)),
      payload);
    if (letter.payloadOmitted) {
      details.addEventListener('toggle', async () => {
        setText(payload, await this.#api.json(path, patiently()).then(readable, explain));
      }, { once: true });
    }

    const replay = setAttributes(element('button', '', 'Replay'), { 'aria-label': `Replay the message on ${topic}` });
    replay.disabled = Boolean(letter.oversize);
    replay.onclick = ({ detail: clicks }) => {
      // The second half of a double click may land on the letter that has moved up.
      if (clicks < 2) this.#change('POST', `${path}/replay`, `Stored the message on ${topic}.`);
    };
    const remove = setAttributes(element('button', 'danger', 'Delete'), { 'aria-label': `Delete the message on ${topic}` });
    remove.onclick = async () => {
      if (await confirmDelete(topic)) this.#change('DELETE', path, `Deleted the message on ${topic}.`);
    };
    return element('li', '', element('div', '', details, element('p', 'reason muted small', reason)), replay, remove);
  }

  async #change(method, path, done) {
    const list = byId('letters');
    if (list.ariaBusy === 'true') return;
    list.ariaBusy = 'true';
    try {
      await this.#api.request(path, { method, ...patiently() });
      this.#report('good', done);
      this.#section.focus({ preventScroll: true }); // the button is about to go
    } catch (failure) {
      this.#report('bad', explain(failure));
    }
    await this.#load();
    list.ariaBusy = 'false';
  }

  #report(tone, text) {
    setText(setTone(byId('letter-outcome'), tone), text);
  }
}

const patiently = () => ({ signal: AbortSignal.timeout(TIMEOUT_MS) });
const explain = (failure) => (failure instanceof Refusal ? failure.message : 'The gateway did not answer.');

function confirmDelete(topic) {
  const dialog = byId('confirm-delete');
  setText(byId('confirm-topic'), topic);
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === 'delete');
  });
}
