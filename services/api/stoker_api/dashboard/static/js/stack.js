// One stack: its status and the cause of any failure, above tabs that share a panel for one resource.

import { actionButtons } from "./actions.js";
import { get, stackPath } from "./api.js";
import { badge, button, fill, h } from "./dom.js";
import { graphTab } from "./graph.js";
import { inspector } from "./inspector.js";
import { keepFresh, onEvents } from "./live.js";
import { eventsTab, outputsTab, revisionsTab } from "./tabs.js";
import { timelineTab } from "./timeline.js";

/** Each makes `{element, refresh(), select?(resource)}` for a stack. */
const TABS = {
  graph: graphTab,
  timeline: timelineTab,
  events: eventsTab,
  outputs: outputsTab,
  revisions: revisionsTab,
};
const WAITS_SHOWN = 2;

/** Returns the function that switches tabs. */
export function showStack(view, name, id, firstTab, signal) {
  document.title = `${name} · Stoker`;
  const stack = { name, id, signal, path: stackPath(name, id), sequence: null, select, refresh: () => fresh.now() };
  const panel = inspector(stack);
  const [status, actions] = [h("span", { role: "status" }), h("span", { class: "row push" })];
  const [notices, links, body] = [
    h("div", { class: "notices" }),
    h("nav", { class: "tabs", "aria-label": "Views" }),
    h("div", { class: "tab card" }),
  ];
  view.append(
    h("div", { class: "row" }, h("h1", {}, name), status, actions),
    notices,
    links,
    h("div", { class: "workspace" }, body, panel.element),
  );

  const made = {};
  let tab = null;
  let drawn = null;

  function open(key) {
    if (!Object.hasOwn(TABS, key)) key = "graph";
    const link = (other) =>
      h(
        "a",
        { href: `#${stack.path}/${other}`, "data-key": other, "aria-current": other === key && "page" },
        other[0].toUpperCase() + other.slice(1),
      );
    fill(links, Object.keys(TABS).map(link));
    tab = made[key] ??= TABS[key](stack);
    body.replaceChildren(tab.element);
    drawn = null;
  }

  function select(resource) {
    panel.show(resource);
    tab.select?.(resource);
  }

  async function refresh() {
    const why = await get(`${stack.path}/why`).catch((error) => {
      if (error.status === 404) fill(body, h("p", { class: "empty" }, error.message));
      throw error;
    });
    const isFirst = stack.sequence === null;
    stack.sequence = why.sequence;
    if (isFirst) onEvents(stack.path, () => stack.sequence, fresh.soon, signal);
    fill(status, badge(why.status));
    fill(actions, actionButtons(stack, why.status));
    fill(notices, failureNotice(why, select), waitNotice(why, select));
    const [state, shown] = [`${why.sequence} ${why.status}`, tab];
    if (state === drawn && !why.status.endsWith("IN_PROGRESS")) return;
    await Promise.all([shown.refresh(), panel.refresh()]);
    if (shown === tab) drawn = state;
  }

  open(firstTab);
  const fresh = keepFresh(refresh, signal, 2000);
  return (key) => {
    open(key);
    fresh.now();
  };
}

const pathButton = (row, select) => button(row.path, () => select(row), { class: "link" });

function failureNotice(why, select) {
  const [first] = why.causes;
  if (!first && !/FAILED|ROLLBACK/.test(why.status)) return null;
  const others = why.cause_count > 1 && h("span", { class: "muted" }, ` and ${why.cause_count - 1} more failed`);
  return h(
    "section",
    { class: "notice failed", "aria-label": "Failure" },
    first
      ? [h("strong", {}, "First cause: "), pathButton(first, select), others]
      : h("strong", {}, why.rolled_back_after ? "Rolled back after:" : why.status),
    h("p", {}, first?.reason ?? why.rolled_back_after ?? why.reason),
  );
}

function waitNotice(why, select) {
  const missing = why.missing_services.map((service) => h("p", {}, h("strong", {}, `No ${service} is running.`)));
  const shown = why.waits.slice(0, WAITS_SHOWN);
  if (!shown.length && !missing.length) return null;
  const more = why.wait_count - shown.length;
  const line = (wait) =>
    h(
      "p",
      {},
      pathButton(wait, select),
      ` ${wait.detail}`,
      wait.attempt > 1 && ` (attempt ${wait.attempt})`,
      more > 0 && wait === shown.at(-1) && h("span", { class: "muted" }, `, and ${more} more`),
    );
  return h(
    "section",
    { class: `notice ${shown[0]?.state === "hook" ? "paused" : "running"}`, "aria-label": "Waiting" },
    missing,
    shown.map(line),
  );
}
