// A line over time, in an <svg>. Colours come from the style sheet.

import { setAttributes } from './dom.js';

const SPANS_S = [30, 60, 120, 300, 600];
const MARGIN = { top: 8, right: 8, bottom: 22 };
const CHARACTER_WIDTH = 7;

/** How far back a chart can show. Older points may be dropped. */
export const MAX_SPAN_MS = SPANS_S.at(-1) * 1000;

/**
 * Draws points {at, value}, oldest first, where `at` is performance.now(). Counts
 * start at zero, have whole ticks and are shaded. The line breaks at a point with `gap`.
 */
export function drawChart(svg, points, { counts = false } = {}) {
  const { width, height } = svg.getBoundingClientRect();
  if (width === 0) return;
  const now = performance.now();
  const known = (now - (points[0]?.at ?? now)) / 1000;
  const span = SPANS_S.find((seconds) => seconds >= known) ?? SPANS_S.at(-1);
  const visible = points.filter((point) => now - point.at <= span * 1000);

  const ticks = valueTicks(visible, counts, height < 160 ? 2 : 4);
  const low = ticks[0].value;
  const high = ticks.at(-1).value;
  const left = Math.max(...ticks.map((tick) => tick.label.length)) * CHARACTER_WIDTH + 10;
  const right = width - MARGIN.right;
  const bottom = height - MARGIN.bottom;
  const x = (at) => (right - ((now - at) / 1000 / span) * (right - left)).toFixed(1);
  const y = (value) => (bottom - ((value - low) / (high - low)) * (bottom - MARGIN.top)).toFixed(1);

  const shapes = ticks.flatMap(({ value, label }) => [
    shape('line', { class: 'grid', x1: left, x2: right, y1: y(value), y2: y(value) }),
    shape('text', { x: left - 8, y: y(value), dy: 4, 'text-anchor': 'end' }, label),
  ]);
  for (const [ago, anchor] of [[span, 'start'], [span / 2, 'middle'], [0, 'end']]) {
    shapes.push(shape('text', { x: x(now - ago * 1000), y: height - 4, 'text-anchor': anchor }, timeLabel(ago)));
  }
  for (const run of unbrokenRuns(visible)) {
    const line = `M${run.map(({ at, value }) => `${x(at)},${y(value)}`).join('L')}`;
    if (counts) shapes.push(shape('path', { class: 'area', d: `${line}V${bottom}H${x(run[0].at)}Z` }));
    shapes.push(shape('path', { class: 'curve', d: line }));
  }
  const newest = visible.at(-1);
  if (newest) shapes.push(shape('circle', { cx: x(newest.at), cy: y(newest.value), r: 3 }));
  setAttributes(svg, { viewBox: `0 0 ${width} ${height}` }).replaceChildren(...shapes);
}

function shape(tag, attributes, text = '') {
  const node = setAttributes(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes);
  node.textContent = text;
  return node;
}

function unbrokenRuns(points) {
  const runs = [];
  for (const point of points) {
    if (point.gap || runs.length === 0) runs.push([]);
    runs.at(-1).push(point);
  }
  return runs;
}

function timeLabel(ago) {
  if (ago === 0) return 'now';
  return ago < 120 ? `${ago} s ago` : `${ago / 60} min ago`;
}

/** Round values that enclose the points, about `steps` apart from first to last. */
function valueTicks(points, counts, steps) {
  const values = points.length > 0 ? points.map((point) => point.value) : [0];
  let low = counts ? 0 : Math.min(...values);
  let high = Math.max(counts ? 100 : -Infinity, ...values);
  if (high - low <= Math.abs(high) * 1e-12 + 1e-20) {
    const room = Math.max(Math.abs(high) / 100, 1);
    low -= room;
    high += room;
  }
  const rough = (high - low) / steps;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999) * power;
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => {
    const value = (first + i) * step;
    return { value, label: tickLabel(Number(value.toPrecision(14))) };
  });
}

function tickLabel(value) {
  const size = Math.abs(value);
  const extreme = size >= 1e15 || (size > 0 && size < 1e-6);
  return extreme ? value.toExponential() : value.toLocaleString('en', { maximumFractionDigits: 20 });
}
