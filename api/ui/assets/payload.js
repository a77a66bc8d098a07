// What the dashboard makes of a payload: a line, a readable text, and its numbers.

const PREVIEW_CHARACTERS = 160;
const SHOWN_CHARACTERS = 20000;
const MAX_FIELDS = 100;
const MAX_DEPTH = 8;

/** The name of the field that is the whole payload. */
const WHOLE = 'payload';

export function preview({ payload, payloadEncoding }) {
  if (payload === '') return '(empty)';
  return (payloadEncoding === 'base64' ? 'base64 ' : '') + payload.slice(0, PREVIEW_CHARACTERS);
}

/** Indents JSON, and leaves anything else as it is. */
export function readable(message) {
  const { payload, cut } = message;
  if (cut || payload.length > SHOWN_CHARACTERS) return `${payload.slice(0, SHOWN_CHARACTERS)}…`;
  return parse(message) === undefined ? payload : indent(payload);
}

/** Returns the payload's numbers by their paths, such as "motor.rpm". */
export function numbers(message) {
  const found = new Map();
  const visit = (value, path, depth) => {
    if (typeof value === 'string' && /^-?\d+(\.\d+)?$/.test(value)) value = Number(value);
    if (typeof value === 'number') {
      if (Math.abs(value) < 1e300) found.set(path || WHOLE, value); // a chart must be able to subtract them
    } else if (value && typeof value === 'object' && depth < MAX_DEPTH) {
      for (const key of Object.keys(value)) {
        if (found.size >= MAX_FIELDS) return;
        visit(value[key], Array.isArray(value) ? `${path}[${key}]` : `${path}${path && '.'}${key}`, depth + 1);
      }
    }
  };
  visit(parse(message), '', 0);
  return found;
}

function parse({ payload, payloadEncoding, cut }) {
  try {
    return payloadEncoding === 'text' && !cut ? JSON.parse(payload) : undefined;
  } catch {
    return undefined;
  }
}

/** Works on the text, because JSON.stringify would round large integers and drop repeated keys. */
function indent(json) {
  let depth = 0;
  const newline = () => `\n${'  '.repeat(Math.min(depth, MAX_DEPTH))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[{}[\],:]|\s+/g, (token) => {
    switch (token) {
      case '{': case '[': depth++; return token + newline();
      case '}': case ']': depth--; return newline() + token;
      case ',': return token + newline();
      case ':': return ': ';
      default: return token.trim();
    }
  });
}
