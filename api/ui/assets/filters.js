// MQTT topic filters: matching, and which ones the dashboard should watch.

/** Returns the filter that matches exactly what both match, or undefined if there is none. */
export function intersect(a, b) {
  if ((/^[+#]/.test(a) && b[0] === '$') || (/^[+#]/.test(b) && a[0] === '$')) return undefined;
  const left = a.split('/');
  const right = b.split('/');
  const levels = [];
  for (let i = 0; i < left.length || i < right.length; i++) {
    if (left[i] === '#') return [...levels, ...right.slice(i)].join('/');
    if (right[i] === '#') return [...levels, ...left.slice(i)].join('/');
    if (left[i] === undefined || right[i] === undefined) return undefined;
    if (left[i] !== right[i] && left[i] !== '+' && right[i] !== '+') return undefined;
    levels.push(left[i] === '+' ? right[i] : left[i]);
  }
  return levels.join('/');
}

/** Reports whether outer matches all that inner does. Inner may be a plain topic. */
export const contains = (outer, inner) => intersect(outer, inner) === inner;

/** Returns the parts of the wanted filters that are granted, none of them inside another. */
export function permitted(wanted, granted) {
  const parts = [...new Set(wanted.flatMap((a) => granted.map((b) => intersect(a, b))))].filter(Boolean);
  return parts.filter((inner) => !parts.some((outer) => outer !== inner && contains(outer, inner)));
}
