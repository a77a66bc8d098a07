// Light or dark: as the system has it, until the user chooses.

import { byId, setText } from './dom.js';

const KEY = 'spillway.theme';

export function setUpTheme() {
  const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
  const system = () => (systemIsDark.matches ? 'dark' : 'light');
  const other = () => ((localStorage.getItem(KEY) ?? system()) === 'dark' ? 'light' : 'dark');
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? system();
    setText(byId('theme'), other() === 'dark' ? 'Dark mode' : 'Light mode');
  };
  byId('theme').onclick = () => {
    if (other() === system()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other());
    apply();
  };
  systemIsDark.onchange = apply;
  apply();
}
