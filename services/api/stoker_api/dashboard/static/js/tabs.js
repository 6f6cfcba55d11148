// The tabs that are tables: events, outputs and revisions.

import { confirmed } from "./actions.js";
import { get, session } from "./api.js";
import { badge, button, fill, h, moment, table, values } from "./dom.js";

const EVENTS_PAGE = 100;

export function eventsTab(stack) {
  const element = h("div");
  /** The newest event of the page; null follows the stack. */
  let last = null;

  function turn(pages) {
    last = (last ?? stack.sequence) + pages * EVENTS_PAGE;
    if (last >= stack.sequence) last = null;
    refresh();
  }

  const row = (event) => [
    moment(event.at),
    event.kind === "stack"
      ? h("strong", {}, event.path || event.name)
      : button(event.path, () => stack.select(event), { class: "link", "data-key": event.sequence }),
    [badge(`${event.action}_${event.status}`), event.attempt > 1 && ` attempt ${event.attempt}`],
    event.reason,
  ];

  async function refresh() {
    const end = last ?? stack.sequence;
    const after = Math.max(0, end - EVENTS_PAGE);
    const { events } = await get(`${stack.path}/progress`, { after, limit: Math.max(1, end - after) });
    const pager = h(
      "p",
      { class: "row padded" },
      last !== null && button("Newer", () => turn(1)),
      after > 0 && button("Older", () => turn(-1)),
    );
    fill(element, table(["Time", "Resource", "Status", "Reason"], events.reverse().map(row), "No events."), pager);
  }

  return { element, refresh };
}

export function outputsTab(stack) {
  const element = h("div", { class: "padded" });
  const entry = (output) => [
    output.output_key,
    output.output_error ? `(error: ${output.output_error})` : output.output_value,
  ];

  async function refresh() {
    const shown = (await get(stack.path)).stack;
    const outputs = values("Outputs", (shown.outputs ?? []).map(entry));
    fill(
      element,
      h("p", {}, shown.description),
      outputs || h("p", { class: "muted" }, "No outputs."),
      values("Parameters", Object.entries(shown.parameters)),
    );
  }

  return { element, refresh };
}

export function revisionsTab(stack) {
  const element = h("div");
  let chosen = null;
  /** A revision never changes, so its differences are fetched once. */
  let diff = null;

  function choose(number) {
    chosen = number;
    refresh();
  }

  function row({ number, current, good, kind, user, created_at }, shown) {
    const label = `Roll back to ${number}`;
    const rollBack = () =>
      confirmed(stack, label, `Updates the stack to the template and parameters of revision ${number}.`, {
        rollback: { revision: number },
      });
    const cells = [
      button(`Revision ${number}`, () => choose(number), { class: "link" }),
      moment(created_at),
      kind,
      user,
      [current && badge("current", "paused"), " ", good && badge("last to complete", "complete")],
      session.mayChange && !current && button(label, rollBack),
    ];
    return h(
      "tr",
      { "aria-current": number === shown && "true" },
      cells.map((cell) => h("td", {}, cell)),
    );
  }

  async function refresh() {
    const { revisions } = await get(`${stack.path}/revisions`);
    const shown = chosen ?? revisions[0]?.number;
    const found = diff?.revision === shown ? diff : await get(`${stack.path}/revisions/${shown}/diff`);
    if (shown !== (chosen ?? shown)) return;
    diff = found;
    const rows = revisions.map((revision) => row(revision, shown));
    fill(
      element,
      table(["Revision", "Accepted", "Request", "User", "Note", "Action"], rows, "No revisions of its own."),
      diff && difference(diff),
    );
  }

  return { element, refresh };
}

const LINE_STATES = { "+": "complete", "-": "failed", "@": "waiting" };
const LINES_SHOWN = 2000;

function difference({ revision, against, parts }) {
  const line = (text) => h("div", { class: LINE_STATES[text[0]] }, text);
  const part = ({ name, lines }) => [
    h("code", {}, h("strong", {}, name)),
    h("pre", {}, lines.slice(0, LINES_SHOWN).map(line)),
    lines.length > LINES_SHOWN &&
      h(
        "p",
        { class: "muted" },
        `${lines.length - LINES_SHOWN} more lines: see `,
        h("code", {}, `stoker stack history --diff ${revision}`),
      ),
  ];
  return h(
    "section",
    { class: "diff padded", "aria-label": "Differences" },
    h("h2", {}, against ? `Revision ${revision}, against ${against}` : `Revision ${revision}`),
    parts.length ? parts.map(part) : h("p", { class: "muted" }, "No differences."),
  );
}
