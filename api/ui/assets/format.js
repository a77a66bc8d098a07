// Numbers, sizes and times as people read them.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

export const count = (n) => whole.format(n);
export const rate = (perSecond) => (perSecond < 10 ? tenths : whole).format(perSecond);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const percent = (share) => `${Math.floor(share * 100)}%`;
export const clockTime = (date) => date.toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${tenths.format(n / 1024 ** power)} ${['B', 'KB', 'MB', 'GB', 'TB'][power]}`;
}

/** Marks a number that the browser may have rounded. */
export function reading(value) {
  if (value === undefined) return '–';
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? `≈ ${value.toPrecision(6)}` : String(value);
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.floor(Math.max(seconds, 0))} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86400))} d`;
}

export const age = (seconds) => (seconds < 1 ? 'now' : duration(seconds));
