// Decides which topics to watch, and joins the feed, the store, the tree and the detail.

import { Detail } from './detail.js';
import { byId, setItems, setText, setTone } from './dom.js';
import { Feed } from './feed.js';
import { contains, permitted } from './filters.js';
import * as format from './format.js';
import { MAX_TOPICS, Store } from './store.js';
import { Tree } from './tree.js';

/** Messages only update the store. The page is drawn from it at this pace. */
const DRAW_MS = 250;
/** The most that the daemon takes for one stream. */
const MAX_FILTERS = 64;

export class Explorer {
  #api;
  #store = new Store();
  #tree;
  #detail;
  #feed;
  #user = { userid: '', filters: [] };
  #carried = [];
  #added = [];
  #watched = [];
  #leftOut = 0;
  #reachable = false;
  #refusal;
  #hasPicked = false;

  constructor(api) {
    this.#api = api;
    this.#detail = new Detail(api);
    this.#tree = new Tree((level) => {
      this.#hasPicked = true;
      this.#detail.show(level, this.#user.userid);
    });
    this.#tree.show(this.#store);
    this.#bindSearch();
    this.#bindWatchForm();
    document.addEventListener('visibilitychange', () => this.#connect());
    setInterval(() => document.hidden || this.#draw(), DRAW_MS);
  }

  /**
   * Watches what the daemon carries anyway, as far as the user may read it. So opening
   * the page adds no traffic from the broker, even for a user who is granted "#".
   */
  update(carried, user) {
    this.#carried = carried;
    this.#user = user;
    this.#reachable = true;
    setItems(byId('granted'), user.filters, (filter) => new Option(filter));
    this.#connect();
  }

  /** Drops the stream, which may be half open. The next update opens a new one. */
  disconnect() {
    this.#reachable = false;
    this.#connect();
  }

  #connect() {
    const all = permitted([...this.#added, ...this.#carried], this.#user.filters);
    const filters = all.slice(0, MAX_FILTERS);
    this.#leftOut = all.length - filters.length;
    const wanted = this.#reachable && !document.hidden && filters.length > 0;
    if (!wanted || filters.join('\n') !== this.#watched.join('\n')) {
      this.#feed?.stop();
      this.#feed = undefined;
      this.onState('idle', filters.length > 0 ? 'Paused' : '');
    }
    if (!this.#watched.every((old) => filters.some((filter) => contains(filter, old)))) this.#forget();
    this.#watched = filters;
    if (wanted) this.#feed ??= new Feed(this.#api, filters, this);
  }

  #forget() {
    this.#store = new Store();
    this.#hasPicked = false;
    this.#tree.show(this.#store);
    this.#detail.show(undefined);
  }

  onMessage(message, at) {
    this.#store.put(message, at);
    this.#detail.offer(message, at);
  }

  onLastValue(message, at, askedAt) {
    const known = this.#store.find(message.topic);
    if (known && (known.messageAt >= askedAt || known.message.receivedAt === message.receivedAt)) return;
    this.onMessage(message, at);
  }

  onState(tone, text, refusal) {
    this.#refusal = refusal;
    setText(setTone(byId('stream-state'), tone), text);
  }

  #draw() {
    this.#tree.draw();
    if (!this.#hasPicked) this.#tree.pickFirst();
    this.#detail.draw();

    const { size, full } = this.#store;
    const { found } = this.#tree;
    const total = full ? `the first ${format.count(MAX_TOPICS)}` : format.count(size);
    setText(byId('topic-count'), found === size ? total : `${format.count(found)} of ${total}`);
    setText(byId('no-topics'), found > 0 ? '' : this.#whyEmpty());
    setText(byId('watching'), this.#refusal ?? this.#whatIsWatched());
  }

  #whatIsWatched() {
    if (this.#leftOut > 0) return `Not watching ${format.plural(this.#leftOut, 'filter')}: enter a wider one`;
    return this.#watched.length > 0 ? `Watching ${this.#watched.join(', ')}` : '';
  }

  #whyEmpty() {
    if (this.#store.size > 0) return 'No topic matches the search.';
    if (this.#watched.length > 0) return 'No message has arrived yet.';
    if (!this.#reachable) return '';
    if (this.#user.filters.length === 0) return 'Your roles grant no topic. Add one under mqtt-topic-authorizer.acl.';
    return `The daemon subscribes to nothing that you may read. Enter a filter below, such as “${this.#user.filters[0]}”.`;
  }

  #bindSearch() {
    const search = byId('search');
    const fold = byId('fold');
    let folded = false;
    const setFolded = (value) => {
      folded = value;
      setText(fold, folded ? 'Expand all' : 'Collapse all');
    };
    fold.onclick = () => {
      setFolded(!folded);
      this.#tree.setAllOpen(!folded);
    };
    search.oninput = () => {
      setFolded(false);
      this.#tree.search(search.value.trim());
    };
    search.onkeydown = (event) => {
      if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
      event.preventDefault();
      byId('tree').focus();
      this.#tree.pickFirst();
    };
    document.addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.target.matches('input')) return;
      event.preventDefault();
      search.focus();
      search.select();
    });
  }

  #bindWatchForm() {
    const input = byId('watch-filter');
    input.oninput = () => {
      const wellFormed = /^(([^+#/]*|\+)\/)*([^+#/]*|[+#])$/.test(input.value) && !/^\$share(\/|$)/.test(input.value);
      const granted = permitted([input.value], this.#user.filters).length > 0;
      const fault = (!wellFormed && 'This is not a topic filter.') || (!granted && 'Your roles do not grant this filter.');
      input.setCustomValidity(fault || '');
    };
    byId('watch').onsubmit = (event) => {
      event.preventDefault();
      this.#added.push(input.value);
      input.value = '';
      this.#connect();
    };
  }
}
