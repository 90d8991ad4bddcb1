// Speaks to the server. Each request carries the cookie and the page's key.

export class SignedOut extends Error {}
export class Unreachable extends Error {}

/** Each browser has words of its own for a lost connection. A request that its caller aborted is left as it is. */
function lost(error) {
  throw error.name === "AbortError" ? error : new Unreachable("Prime does not answer. `zoo status` says whether the Zoo runs.");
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

/** A control method of Prime. */
export async function call(method, params = {}, { onEvent, signal } = {}) {
  const response = await request(`call/${method}`, { method: "POST", body: JSON.stringify(params), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read().catch(lost)).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if ("error" in line) throw new Error(line.error);
      if ("result" in line) return line.result;
      onEvent?.(line.event);
    }
  }
  throw new Unreachable("Prime ended before it answered");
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
