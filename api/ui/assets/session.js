// Signing in and out. A session lasts as long as its tab.

import { Api, Refusal } from './api.js';
import { byId, setText } from './dom.js';

const AUTHORIZATION = 'spillway.authorization';
const FAREWELL = 'spillway.farewell';

/** Resolves to the API once there are credentials: from the address, this tab, or the form. */
export async function signIn() {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B')).get('token');
  if (token) {
    sessionStorage.setItem(AUTHORIZATION, bearer(token));
    history.replaceState(null, '', location.pathname);
  }
  const authorization = sessionStorage.getItem(AUTHORIZATION) ?? await ask();
  sessionStorage.setItem(AUTHORIZATION, authorization);
  return new Api(authorization);
}

/** Reloads the page, so that nothing of this user's data stays in it. */
export function signOut(reason = '') {
  sessionStorage.removeItem(AUTHORIZATION);
  sessionStorage.setItem(FAREWELL, reason);
  location.reload();
}

// A header holds bytes, one to a character.
const utf8 = (text) => String.fromCharCode(...new TextEncoder().encode(text));
const bearer = (token) => `Bearer ${utf8(token.trim())}`;
const basic = (user, password) => `Basic ${btoa(utf8(`${user}:${password}`))}`;

function ask() {
  const form = byId('sign-in-form');
  const error = byId('sign-in-error');
  let byToken = false;

  byId('sign-in').hidden = false;
  byId('user').focus();
  setText(error, sessionStorage.getItem(FAREWELL) ?? '');
  sessionStorage.removeItem(FAREWELL);

  byId('switch-method').onclick = ({ target }) => {
    byToken = !byToken;
    byId('by-token').hidden = !byToken;
    byId('by-password').hidden = byToken;
    byId(byToken ? 'token' : 'user').focus();
    setText(target, byToken ? 'Use a password instead' : 'Use a token instead');
    setText(error, '');
  };

  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      setText(error, '');
      const authorization = byToken ? bearer(byId('token').value) : basic(byId('user').value, byId('password').value);
      try {
        await new Api(authorization).request('mqtt/status');
        form.reset();
        byId('sign-in').hidden = true;
        resolve(authorization);
      } catch (failure) {
        setText(error, explain(failure, byToken));
        byId(byToken ? 'token' : 'password').select();
      }
    };
  });
}

function explain(failure, byToken) {
  if (!(failure instanceof Refusal)) return 'The gateway does not answer. Is Spillway running?';
  if (failure.status !== 401) return failure.message;
  return byToken ? 'That token is not known.' : 'Wrong user or password.';
}
