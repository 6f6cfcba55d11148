// Keeps a view current. Events only trigger a refresh: a view always draws from a fresh response,
// so an event that is missed or repeated can never leave a wrong picture.

import { request } from "./api.js";

const MIN_REST_MS = 150;
const MAX_REST_MS = 5000;
const RECONNECT_MS = 1000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Shows why the server cannot be read. With null, clears that message. */
export function report(error) {
  if (error?.status === 401) dispatchEvent(new Event("stoker-refused"));
  const text = error && (error.status ? error.message : "No response from the server. Trying again…");
  document.getElementById("trouble").textContent = text ?? "";
}

/**
 * Runs `refresh` at once, every `everyMs`, and on `soon()` or `now()`. Runs never overlap. Each is followed
 * by a rest of twice its length, so that a huge stack leaves the server and the page usable; only `now()`,
 * which is for what a person does, cuts that short.
 */
export function keepFresh(refresh, signal, everyMs) {
  let [busy, requested, urgent] = [false, false, false];
  let endRest = () => {};

  async function soon() {
    requested = true;
    if (busy) return;
    busy = true;
    while (requested && !signal.aborted && !document.hidden) {
      requested = urgent = false;
      const started = performance.now();
      await refresh().then(
        () => report(null),
        (error) => signal.aborted || report(error),
      );
      const rest = Math.max(MIN_REST_MS, 2 * (performance.now() - started));
      if (!urgent) await new Promise((resolve) => setTimeout((endRest = resolve), Math.min(rest, MAX_REST_MS)));
    }
    busy = false;
  }

  function now() {
    urgent = true;
    endRest();
    soon();
  }

  const timer = setInterval(soon, everyMs);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", now, { signal });
  soon();
  return { soon, now };
}

/**
 * Calls `notify` for each batch of the tree's server-sent events. EventSource cannot send the token's header.
 * A hidden tab closes the stream, because a browser keeps only a few connections to one server.
 */
export async function onEvents(path, after, notify, signal) {
  while (!signal.aborted) {
    if (!document.hidden) {
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
      try {
        const either = AbortSignal.any([signal, hidden.signal]);
        const response = await request(`${path}/events/stream`, { query: { after: after() }, signal: either });
        const reader = response.body.getReader();
        while (!(await reader.read()).done) notify();
      } catch {
        // The periodic refresh reports what is wrong.
      }
      hidden.abort();
    }
    await sleep(RECONNECT_MS);
  }
}
