// Signs in, then asks the daemon how it is once a second and hands out the answers.

import { Refusal, pause } from './api.js';
import { DeadLetters } from './deadletters.js';
import { byId, setText } from './dom.js';
import { Explorer } from './explorer.js';
import { History } from './history.js';
import { parseMetrics } from './losses.js';
import { showLost, showOverview } from './overview.js';
import { signIn, signOut } from './session.js';
import { setUpTheme } from './theme.js';

const POLL_MS = 1000;

setUpTheme();
const api = await signIn();
byId('dashboard').hidden = false;
byId('sign-out').onclick = () => signOut();

const history = new History();
const explorer = new Explorer(api);
const deadLetters = new DeadLetters(api);
let lastAnswer;

/** Returns the daemon's answers, or says that there are none. */
async function poll() {
  try {
    // Status goes alone, so that credentials that no longer work are tried only once.
    const status = await api.json('mqtt/status');
    const at = performance.now();
    const [user, metrics] = await Promise.all([api.json('mqtt/me'), api.request('metrics').then((r) => r.text())]);
    lastAnswer = at;
    return { at, status, user, metrics: parseMetrics(metrics) };
  } catch (failure) {
    const refusal = failure instanceof Refusal ? failure : undefined;
    if (refusal?.status === 401) {
      signOut('The gateway does not accept those credentials. Sign in again.');
    } else {
      history.interrupt();
      explorer.disconnect();
      showLost(lastAnswer, refusal?.message);
    }
    return undefined;
  }
}

for (;;) {
  const answers = await poll();
  if (answers) {
    const { at, status, user, metrics } = answers;
    history.add(at, status);
    setText(byId('userid'), user.userid);
    showOverview(status, metrics, history);
    explorer.update(status.topics, user);
    deadLetters.update(status, user);
  }
  await pause(POLL_MS);
}
