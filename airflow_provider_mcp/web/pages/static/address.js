// What the page shows lives in the address of Airflow's own page, so that reload, Back and a pasted link work.

export const address = () => Object.fromEntries(new URLSearchParams(parent.location.hash.slice(1)));

/** Anyone can type an address. Parts that fail their test are left out of `state`, and `ignored` names them. */
export function checked(parts, tests) {
  const isBad = ([name, value]) => value && Object.hasOwn(tests, name) && !tests[name](value);
  const entries = Object.entries(parts);
  return { state: Object.fromEntries(entries.filter((entry) => entry[1] && !isBad(entry))), ignored: entries.filter(isBad) };
}

export const isWhole = (least, most) => (text) => /^\d+$/.test(text) && least <= Number(text) && Number(text) <= most;

const listeners = [];

/** Calls back with the address, now and after each change. */
export function follow(listener) {
  listeners.push(listener);
  listener(address());
}

function announce() {
  // When the frame has loaded, Airflow 3.3 copies the frame's address into its own.
  history.replaceState(history.state, "", parent.location.hash || location.pathname + location.search);
  listeners.forEach((listener) => listener(address()));
}

/** An empty value is left out. With `replace`, Back skips this change. */
export function go(change, { replace = false } = {}) {
  const entries = Object.entries({ ...address(), ...change }).filter(([, value]) => value);
  const url = Object.assign(new URL(parent.location.href), { hash: new URLSearchParams(entries) });
  if (url.href !== parent.location.href) parent.history[replace ? "replaceState" : "pushState"](parent.history.state, "", url);
  announce();
}

parent.addEventListener("popstate", announce);
addEventListener("pagehide", ({ persisted }) => persisted || parent.removeEventListener("popstate", announce));
if (parent.location.hash) announce();
