// Turns status into the few words that say whether data is flowing and safe.

import * as format from './format.js';

/** A backlog whose oldest message is younger than this is just the next batch. */
const BEHIND_S = 3;
const QUIET_S = 30;

export const isBehind = (buffer) => buffer.size > 0 && buffer.oldestAgeSeconds >= BEHIND_S;

/** Returns [tone, headline, explanation] for the gravest thing that holds. */
export function verdict(status, history, hasLost) {
  const { broker, buffer, mongo, problems } = status;
  const problem = problems.find((p) => !p.notice);
  if (history.rate('dropped') > 0) {
    return ['bad', 'Messages are being lost', `The buffer is full and drops ${format.rate(history.rate('dropped'))} a second.`];
  }
  if (!broker.connected) {
    return ['bad', 'No data is arriving', `The broker is not connected.${buffer?.size > 0 ? ` ${waiting(buffer)}` : ''}`];
  }
  if (buffer?.backpressure) {
    return ['bad', 'The buffer is full', `${waiting(buffer)} Newer ones wait at the broker, which drops what exceeds its own limit.`];
  }
  if (mongo && !mongo.connected) {
    return ['warn', 'MongoDB is not connected', waiting(buffer)];
  }
  if (problem) return ['warn', 'The gateway needs attention', format.sentence(problem.message)];
  if (!status.ready) return ['warn', 'The gateway is not taking messages', 'It waits for the broker to accept its subscriptions.'];
  if (mongo && isRefusing(mongo, history)) {
    return ['warn', 'Messages cannot be stored', 'Recent ones became dead letters, which an admin can read and replay.'];
  }
  if (buffer && isBehind(buffer) && status.writerRole !== 'follower') {
    return buffer.secondsUntilFull === undefined
      ? ['busy', 'Catching up', waiting(buffer)]
      : ['warn', 'Storage is falling behind', waiting(buffer)];
  }
  const past = hasLost ? ' Earlier, not everything was stored: see Losses.' : '';
  if (broker.messagesReceived === 0) return ['idle', 'Waiting for data', `Connected, but no message has arrived yet.${past}`];
  if (history.quietSeconds('received') >= QUIET_S) {
    return ['idle', 'Connected, but quiet', `No message has arrived for at least ${format.duration(history.quietSeconds('received'))}.${past}`];
  }
  if (!mongo) return ['good', 'Data is flowing, live only', 'No sink is configured, so nothing is stored.'];
  if (buffer.accepted === 0 || history.quietSeconds('accepted') - history.quietSeconds('received') >= QUIET_S) {
    return ['idle', 'Data is flowing, but not into storage', `What arrives matches no sink, or is a retained value.${past}`];
  }
  const how = status.writerRole === 'follower' ? 'Another gateway writes, and this one stands by.' : 'Messages reach MongoDB as they arrive.';
  return ['good', 'Data is flowing and stored', how + past];
}

/** Reports whether dead letters are being made now, or are newer than the last document. */
function isRefusing({ written, duplicates, deadLetters }, history) {
  return deadLetters > 0
    && (written + duplicates === 0 || history.rate('refused') > 0 || history.quietSeconds('refused') < history.quietSeconds('stored'));
}

function waiting(buffer) {
  if (buffer.size === 0) return 'The buffer is empty, and will hold what arrives.';
  const place = (buffer.logMessages === 0 && 'in memory') || (buffer.logMessages === buffer.size ? 'on disk' : 'in memory and on disk');
  const [, outlook] = forecast(buffer);
  return `${format.plural(buffer.size, 'message')} ${buffer.size === 1 ? 'waits' : 'wait'} ${place}.`
    + (outlook && buffer.fill < 1 ? ` ${outlook}.` : '');
}

/** Returns [tone, text] on where the backlog is heading. The text is empty if it is steady. */
export function forecast(buffer) {
  const { secondsUntilFull: full, secondsUntilDrained: drained } = buffer;
  if (buffer.fill >= 1) return ['bad', 'Full'];
  if (!isBehind(buffer)) return ['idle', ''];
  if (full !== undefined) return ['warn', `Full in about ${format.duration(full)}`];
  return drained === undefined ? ['idle', ''] : ['busy', `Drained in about ${format.duration(drained)}`];
}

/** Says what the profile promises, as this gateway is set up. */
export function guarantee({ profile, walSync, buffer }) {
  if (!buffer) return 'It applies to storage, and this gateway has no sink.';
  if (profile === 'durable') {
    return walSync === 'interval'
      ? 'Messages are in the log before they are acknowledged. A crash loses none; a power cut loses the last sync interval.'
      : 'Messages are on disk before they are acknowledged. Neither a crash nor a power cut loses one.';
  }
  const whenFull = {
    'ring-buffer': 'the oldest are dropped',
    'drop-incoming': 'the newest are dropped',
    spill: 'they move to disk',
  }[buffer.strategy] ?? 'the broker holds the rest';
  return `Messages wait out an outage in memory; when that is full, ${whenFull}. A crash or a power cut loses what is in memory.`;
}
