// Draws the top of the page: the verdict, the path of the data, the backlog, problems and losses.

import { drawChart } from './chart.js';
import { byId, element, setAttributes, setItems, setText, setTone } from './dom.js';
import * as format from './format.js';
import { losses } from './losses.js';
import { forecast, guarantee, isBehind, verdict } from './verdict.js';

const FILLING = 0.8;

export function showOverview(status, metrics, history) {
  const lost = losses(metrics);
  byId('dashboard').classList.remove('lost');
  setText(byId('gateway'), status.name);
  setText(byId('version'), status.version);
  setText(byId('profile'), status.profile);
  setText(byId('guarantee'), guarantee(status));
  showVerdict(...verdict(status, history, lost.some((loss) => loss.tone === 'bad' || loss.name === 'spillway_dead_letters')));
  showIntake(status, history.rate(status.buffer ? 'accepted' : 'received'));
  if (status.buffer) showStorage(status, history.rate('stored'));
  else showNoStorage();
  showProblems(status.problems);
  showLosses(lost);

  byId('backlog').hidden = !status.buffer;
  drawChart(byId('backlog-chart'), history.backlog, { counts: true });
}

/** Says that the daemon does not answer. lastAnswer is when it last did, as performance.now(). */
export function showLost(lastAnswer, refusal = '') {
  const since = lastAnswer === undefined
    ? 'It has not answered yet.'
    : `Its last answer came ${format.duration((performance.now() - lastAnswer) / 1000)} ago, and all below is from then.`;
  byId('dashboard').classList.add('lost');
  showVerdict('bad', 'Lost contact with the gateway', `${since} Reconnecting… ${format.sentence(refusal)}`);
}

function showVerdict(tone, headline, explanation) {
  setTone(byId('verdict'), tone);
  setAttributes(byId('verdict-icon'), { href: `#icon-${tone}` });
  setText(byId('headline'), headline);
  setText(byId('explanation'), explanation);
  document.title = [headline, byId('gateway').textContent, 'Spillway'].filter(Boolean).join(' · ');
}

function showStop(id, [tone, state], figure, unit, note) {
  const stop = setTone(byId(id), tone);
  setText(stop.querySelector('.state'), state);
  setText(stop.querySelector('.figure strong'), figure);
  setText(stop.querySelector('.figure span'), unit);
  setText(setAttributes(stop.querySelector('.note'), { title: note }), note);
}

/** A link shows its rate, or [tone, word] if something stops it. */
function showLink(id, rate, obstacle) {
  const [tone, caption] = obstacle || [rate > 0 ? 'good' : 'idle', 'msg/s'];
  const link = setTone(byId(id), tone);
  setText(link.querySelector('strong'), obstacle || rate === undefined ? '–' : format.rate(rate));
  setText(link.querySelector('span'), caption);
}

function showIntake({ broker, buffer }, rate) {
  const state = (!broker.connected && ['bad', 'Disconnected']) || (broker.subscribed ? ['good', 'Connected'] : ['warn', 'Not subscribed']);
  const note = broker.protocol ? `${broker.url} · MQTT ${broker.protocol}` : broker.url;
  showStop('broker', state, format.count(broker.messagesReceived), 'received', note);
  showLink('inflow', rate, (!broker.connected && ['bad', 'down']) || (buffer?.backpressure && ['bad', 'held back']));
}

function showStorage({ buffer, mongo, writerRole }, rate) {
  const behind = isBehind(buffer) && writerRole !== 'follower';
  const [tone, outlook] = forecast(buffer);
  const state = (buffer.fill >= 1 && ['bad', 'Full'])
    || (buffer.fill >= FILLING && behind && ['warn', 'Nearly full'])
    || (!mongo.connected && buffer.size > 0 && ['warn', 'Holding'])
    || (behind && (tone === 'warn' ? ['warn', 'Filling'] : ['busy', 'Draining']))
    || ['good', 'Keeping up'];
  const byCount = buffer.capacity > 0 && buffer.size / buffer.capacity >= buffer.bytes / buffer.maxBytes;
  const ceiling = (buffer.strategy === 'spill' && format.bytes(buffer.logMaxBytes))
    || (byCount ? format.count(buffer.capacity) : format.bytes(buffer.maxBytes));
  showStop('buffer', state, format.count(buffer.size), 'waiting', `${format.percent(buffer.fill)} of ${ceiling}`);
  byId('fill').style.setProperty('--fill', `${buffer.fill * 100}%`);

  const oldest = behind ? `oldest ${format.duration(buffer.oldestAgeSeconds)}` : '';
  setText(setTone(byId('forecast'), tone), [outlook, oldest].filter(Boolean).join(' · ') || 'No backlog');

  const note = writerRole === 'all' ? mongo.server : `${writerRole} · ${mongo.server}`;
  showStop('mongo', mongo.connected ? ['good', 'Connected'] : ['bad', 'Disconnected'], format.count(mongo.written + mongo.duplicates), 'stored', note);
  showLink('outflow', rate, !mongo.connected && ['bad', 'down']);
}

function showNoStorage() {
  for (const id of ['buffer', 'mongo']) showStop(id, ['idle', 'Off'], '–', '', 'No sink is configured');
  byId('fill').style.removeProperty('--fill');
  showLink('outflow', undefined, ['idle', 'off']);
}

function showProblems(problems) {
  const ordered = [...problems.filter((p) => !p.notice), ...problems.filter((p) => p.notice)];
  byId('no-problems').hidden = ordered.length > 0;
  setItems(byId('problems'), ordered, ({ message, remedy, notice }) => setTone(
    element('li', '', element('p', '', format.sentence(message)), element('p', 'remedy', remedy)),
    notice ? 'idle' : 'warn',
  ));
}

function showLosses(lost) {
  byId('no-losses').hidden = lost.length > 0;
  setItems(byId('losses'), lost, ({ name, tone, meaning, count }) => setAttributes(
    element('li', '', element('span', '', meaning), element('strong', '', format.count(count))),
    { 'data-tone': tone, title: name },
  ));
}
