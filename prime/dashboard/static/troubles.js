// Joins the status's alerts and its failed runs into one list, in which nothing appears twice.

import { count } from "./format.js";

/** Each is an alert, with the `failure` behind it if there is one. */
export function troubles({ alerts, failures }) {
  const isWaitOf = (failure, { cause }) => failure.is_open && cause.startsWith(`waiting:${failure.soul}:`);
  const unalerted = failures.filter((failure) => !failure.alerts.length).map((failure) => ({
    cause: `run:${failure.soul}`,
    soul: failure.soul,
    text: `Run ${failure.run} of ${failure.soul} ${failure.outcome === "partial" ? "partly " : ""}failed: ${failure.error}`,
    since: failure.ended,
    failure,
  }));
  const others = alerts.filter((alert) => !unalerted.some(({ failure }) => isWaitOf(failure, alert)));
  return [...unalerted, ...others.map((alert) => ({ ...alert, failure: failures.find((its) => its.alerts.includes(alert.cause)) }))];
}

export const hasFailed = ({ failure }) => Boolean(failure) && failure.outcome !== "ok";

/** The Zoo's state in a word, and a label for it. */
export function health(status) {
  const failing = new Set(troubles(status).filter(hasFailed).map(({ soul }) => soul));
  if (!status.healthy) return ["unhealthy"];
  if (failing.size) return ["failing", `${count(failing.size, "soul")} failing`];
  return [status.paused ? "paused" : "healthy"];
}
