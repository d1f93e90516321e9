// Where the page is: its view, filters and open tackle. They are in the address, so a reload keeps them.

const RETRY_DELAY = 1000; // ms

// Browsers limit the rate of replaceState: WebKit and Firefox throw, and Chromium ignores the call.
// `pending.hash` is then the route, unless a navigation has taken location.hash away from `pending.staleHash`.
let pending = null;
let retryTimer;

export const getHash = (addressHash = location.hash) => (pending?.staleHash === addressHash ? pending.hash : addressHash);

export const route = () => Object.fromEntries(new URLSearchParams(getHash().slice(1)));

export const link = (parts) => `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;

// It makes no new entry in the history, and no event.
export function remember(changes) {
  const hash = link({ ...route(), ...changes });
  clearTimeout(retryTimer);
  try {
    history.replaceState(null, "", hash);
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
  pending = location.hash.slice(1) === hash.slice(1) ? null : { hash, staleHash: location.hash };
  if (pending) retryTimer = setTimeout(() => remember({}), RETRY_DELAY);
}
