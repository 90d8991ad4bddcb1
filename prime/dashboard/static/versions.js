// Reads a query that answers with a value only when it has changed.

import { read } from "./api.js";

/** Give a function that loads the query. `prepare` is applied once to each new value. */
export function versioned(query, prepare = (value) => value) {
  let known = {};
  return async (params) => {
    const { version, value } = await read(query, { ...params, seen: known.version });
    if (value !== undefined) known = { version, value: prepare(value) };
    return known.value;
  };
}
