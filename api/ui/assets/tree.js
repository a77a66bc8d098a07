// The topic tree. Only the rows in view exist, so its cost does not depend on the
// number of topics or messages.

import { byId, element, setAttributes, setText } from './dom.js';
import * as format from './format.js';
import { preview } from './payload.js';

const FRESH_MS = 2000;

export class Tree {
  #view = byId('tree');
  #canvas = byId('rows');
  #store;
  #onPick;
  #query = '';
  #rows = [];
  #listedSize = 0;
  #cursor;
  #picked;
  /** The number of topics that match the search. */
  found = 0;

  constructor(onPick) {
    this.#onPick = onPick;
    this.#view.onscroll = () => this.#paint({ onlyNewRows: true });
    this.#view.onkeydown = (event) => this.#onKey(event);
    this.#view.onclick = ({ target }) => {
      const level = target.closest('.row')?.level;
      if (!level) return;
      // A topic that has children folds at the second click.
      if (!level.message || level === this.#picked) this.#setOpen(level, !level.open);
      this.#moveTo(level);
    };
  }

  show(store) {
    this.#store = store;
    this.#cursor = this.#picked = undefined;
    this.#list();
  }

  search(query) {
    this.#query = query;
    this.#view.scrollTop = 0;
    this.setAllOpen(true);
  }

  setAllOpen(open) {
    this.#store.setAllOpen(open);
    this.#list();
  }

  /** Puts the cursor on the first topic that is listed. */
  pickFirst() {
    this.#moveTo(this.#rows.find((level) => level.message));
  }

  draw() {
    if (this.#store.size === this.#listedSize) this.#paint();
    else this.#list();
  }

  get #rowHeight() {
    return Number(getComputedStyle(this.#view).getPropertyValue('--row'));
  }

  #list() {
    ({ rows: this.#rows, found: this.found } = this.#store.rows(this.#query));
    this.#listedSize = this.#store.size;
    this.#canvas.style.height = `${this.#rows.length * this.#rowHeight}px`;
    this.#paint();
  }

  #paint({ onlyNewRows = false } = {}) {
    const height = this.#rowHeight;
    const first = Math.max(Math.floor(this.#view.scrollTop / height) - 4, 0);
    const levels = this.#rows.slice(first, first + Math.ceil(this.#view.clientHeight / height) + 9);
    // A row keeps its element while it is in view, so scrolling lays out only the new ones.
    for (const row of [...this.#canvas.children]) {
      if (!levels.includes(row.level)) row.remove();
    }
    levels.forEach((level, i) => {
      let row = this.#canvas.children[i];
      if (row?.level !== level) row = this.#canvas.insertBefore(newRow(level), row ?? null);
      else if (onlyNewRows) return;
      this.#paintRow(row, first + i);
    });
    setAttributes(this.#view, { 'aria-activedescendant': this.#canvas.querySelector('.cursor')?.id });
  }

  #paintRow(row, index) {
    const { level } = row;
    const { message } = level;
    const waited = performance.now() - (message ? level.messageAt : level.seenAt);
    const [, value, age] = row.children;
    row.style.setProperty('--index', index);
    row.classList.toggle('folder', !message);
    row.classList.toggle('fresh', waited < FRESH_MS);
    row.classList.toggle('cursor', level === this.#cursor);
    setAttributes(row, {
      id: `row-${index}`,
      title: message?.topic,
      'aria-selected': level === this.#picked,
      'aria-expanded': level.children.length > 0 ? level.open : undefined,
    });
    setText(value, message ? preview(message) : format.plural(level.topics, 'topic'));
    setText(age, message || !level.open ? format.age(waited / 1000) : '');
  }

  #onKey(event) {
    const at = this.#rows.indexOf(this.#cursor);
    const level = this.#rows[at];
    const page = Math.floor(this.#view.clientHeight / this.#rowHeight) - 1;
    const go = (index) => this.#moveTo(this.#rows[Math.max(0, Math.min(index, this.#rows.length - 1))]);
    const branch = level?.children.length > 0;
    const toggle = () => branch && this.#setOpen(level, !level.open);
    const action = {
      ArrowDown: () => go(at + 1),
      ArrowUp: () => go(at - 1),
      PageDown: () => go(at + page),
      PageUp: () => go(at - page),
      Home: () => go(0),
      End: () => go(Infinity),
      ArrowRight: () => branch && (level.open ? go(at + 1) : toggle()),
      ArrowLeft: () => (branch && level.open ? toggle() : level?.depth > 0 && this.#moveTo(level.parent)),
      Enter: toggle,
      ' ': toggle,
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  #setOpen(level, open) {
    level.open = open;
    this.#list();
  }

  #moveTo(level) {
    if (!level) return;
    this.#cursor = level;
    if (level.message && level !== this.#picked) {
      this.#picked = level;
      this.#onPick(level);
    }
    const height = this.#rowHeight;
    const top = this.#rows.indexOf(level) * height;
    this.#view.scrollTop = Math.min(top, Math.max(this.#view.scrollTop, top + height - this.#view.clientHeight));
    this.#paint();
  }
}

function newRow(level) {
  const row = element('div', 'row', element('span', 'name clip', level.name || '(empty)'), element('span', 'value clip'), element('span', 'age'));
  row.level = level;
  row.style.setProperty('--depth', level.depth);
  return setAttributes(row, { role: 'treeitem', 'aria-level': level.depth + 1 });
}
