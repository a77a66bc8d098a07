// The last message of each topic, as a tree of levels. Adding a message is cheap,
// and sorting waits until someone looks.

import { contains } from './filters.js';

export const MAX_TOPICS = 50000;
/** Longer payloads are kept only in part, which bounds the page's memory. */
const KEPT_CHARACTERS = 1000;
/** Deeper levels share one row. */
const MAX_DEPTH = 12;

const collator = new Intl.Collator('en', { numeric: true });

class Level {
  /** {topic, payload, ...} from the API, if this level is a topic. `cut` marks a partial payload. */
  message;
  /** When the newest message at or below this level arrived, as performance.now(). */
  seenAt = -Infinity;
  /** The same for its own message. */
  messageAt = -Infinity;
  /** The number of topics at or below it. */
  topics = 0;
  open = true;
  children = [];
  #byName;
  #sorted = true;

  constructor(name, parent) {
    this.name = name;
    this.parent = parent;
    this.depth = parent ? parent.depth + 1 : -1;
  }

  child(name) {
    this.#byName ??= new Map();
    if (!this.#byName.has(name)) {
      this.children.push(new Level(name, this));
      this.#byName.set(name, this.children.at(-1));
      this.#sorted = false;
    }
    return this.#byName.get(name);
  }

  sortedChildren() {
    if (!this.#sorted) this.children.sort((a, b) => collator.compare(a.name, b.name));
    this.#sorted = true;
    return this.children;
  }
}

export class Store {
  root = new Level('');
  /** Says that topics were turned away because there are too many. */
  full = false;
  #byTopic = new Map();

  get size() {
    return this.#byTopic.size;
  }

  find(topic) {
    return this.#byTopic.get(topic);
  }

  put(message, at) {
    const level = this.#byTopic.get(message.topic) ?? this.#add(message.topic);
    if (!level) return;
    // A slice would keep the whole string in memory, and a clone does not.
    level.message = message.payload.length <= KEPT_CHARACTERS
      ? message
      : { ...message, payload: structuredClone(message.payload.slice(0, KEPT_CHARACTERS)), cut: true };
    level.messageAt = at;
    for (let above = level; above && above.seenAt < at; above = above.parent) above.seenAt = at;
  }

  #add(topic) {
    this.full = this.size >= MAX_TOPICS;
    if (this.full) return undefined;
    const names = topic.split('/');
    if (names.length > MAX_DEPTH) names.push(names.splice(MAX_DEPTH - 1).join('/'));
    const level = names.reduce((parent, name) => parent.child(name), this.root);
    for (let above = level; above; above = above.parent) above.topics++;
    this.#byTopic.set(topic, level);
    return level;
  }

  /**
   * Returns the levels to show, top to bottom, and the number of topics that match.
   * A query is a part of a topic, or a filter if it has a wildcard.
   */
  rows(query) {
    const matches = matcher(query);
    const rows = [];
    let found = 0;
    const visit = (level, shown) => {
      const [rowsBefore, foundBefore] = [rows.length, found];
      if (shown) rows.push(level);
      if (level.message && matches(level.message.topic)) found++;
      for (const child of level.sortedChildren()) visit(child, shown && level.open);
      if (found === foundBefore) rows.length = rowsBefore;
    };
    for (const level of this.root.sortedChildren()) visit(level, true);
    return { rows, found };
  }

  setAllOpen(open, level = this.root) {
    level.open = open;
    for (const child of level.children) this.setAllOpen(open, child);
  }
}

function matcher(query) {
  if (query === '') return () => true;
  const part = query.toLowerCase();
  const isFilter = /(^|\/)[+#](\/|$)/.test(query);
  return (topic) => (isFilter ? contains(query, topic) : topic.toLowerCase().includes(part));
}
