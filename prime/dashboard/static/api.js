// Speaks to the server. Each request carries the cookie and the page's key.

export class SignedOut extends Error {}
export class Unreachable extends Error {}

/** Each browser has words of its own for a lost connection. */
function lost() {
  throw new Unreachable("Prime does not answer. `zoo status` says whether the Zoo runs.");
}

/** Parse JSON, and keep each whole number that a double would round, such as a 64-bit id, digit for digit. */
export function parseExactly(text) {
  const exact = (key, value, { source }) => (/^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value);
  return /[^.\w]\d{16}/.test(` ${text}`) ? JSON.parse(text, exact) : JSON.parse(text);
}

/** Keep the key that the server gave for the token, and take the token out of the address. */
export function signIn() {
  const { pageKey } = document.documentElement.dataset;
  if (pageKey) localStorage.setItem("key", pageKey);
  history.replaceState(null, "", `/${location.hash}`);
}

async function request(path, options = {}) {
  const headers = { authorization: `Bearer ${localStorage.getItem("key")}`, "content-type": "application/json" };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(lost);
  if (response.ok) return parseExactly(await response.text().catch(lost));
  const { error } = await response.json().catch(() => ({ error: "Prime failed on this request; see `zoo logs`" }));
  throw response.status === 401 ? new SignedOut(error) : new Error(error);
}

/** The status, once its version is no longer `seen`, or after a moment. */
export const nextStatus = (seen) => request(`status?seen=${seen}`, { signal: AbortSignal.timeout(10_000) });

export async function read(query, params = {}) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return request(`read/${query}?${new URLSearchParams(given)}`, { signal: AbortSignal.timeout(30_000) });
}

/** A control method of Prime. A slow one is asked after, so that it holds no connection. */
export async function call(method, params = {}) {
  let answer = await request(`call/${method}`, { method: "POST", body: JSON.stringify(params) });
  while (answer.ticket) {
    await new Promise((resolve) => setTimeout(resolve, 400));
    answer = await request(`outcome/${answer.ticket}`);
  }
  if ("error" in answer) throw new Error(answer.error);
  return answer.result;
}

/** For a `load` that is too costly to repeat at every change. `expire` makes the next call load again. */
export function sparing(load) {
  let [known, asked] = [undefined, -Infinity];
  async function spared() {
    if (performance.now() - asked > 3000) [known, asked] = [await load(known), performance.now()];
    return known;
  }
  spared.expire = () => (asked = -Infinity);
  spared.known = () => known;
  return spared;
}
