// Speaks to the server. Each request carries the cookie and the page's key.

export class SignedOut extends Error {}
export class Unreachable extends Error {}

/** Each browser has words of its own for a lost connection. */
function lost() {
  throw new Unreachable("Prime does not answer. `zoo status` says whether the Zoo runs.");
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
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "Prime failed on this request; see `zoo logs`" }));
  throw response.status === 401 ? new SignedOut(error) : new Error(error);
}

/** The status, once its version is no longer `seen`, or after a moment. */
export async function nextStatus(seen) {
  return (await request(`status?seen=${seen}`, { signal: AbortSignal.timeout(10_000) })).json().catch(lost);
}

export async function read(query, params = {}) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  const signal = AbortSignal.timeout(30_000);
  return (await request(`read/${query}?${new URLSearchParams(given)}`, { signal })).json().catch(lost);
}

/** A control method of Prime. A slow one is asked after, so that it holds no connection. */
export async function call(method, params = {}) {
  const answerOf = async (path, options) => (await request(path, options)).json().catch(lost);
  let answer = await answerOf(`call/${method}`, { method: "POST", body: JSON.stringify(params) });
  while (answer.ticket) {
    await new Promise((resolve) => setTimeout(resolve, 400));
    answer = await answerOf(`outcome/${answer.ticket}`);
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
