// One operation over time: a bar for each action, cut into its attempts.

import { get } from "./api.js";
import { badge, button, counted, duration, fill, h, stateOf } from "./dom.js";

const PAGE = 200;

export function timelineTab(stack) {
  const picker = h("select", { "aria-label": "Operation", onchange: pick });
  const [summary, chart] = [h("span", { class: "row" }), h("div")];
  const element = h("div", { class: "timeline padded" }, h("div", { class: "row" }, picker, summary), chart);
  let chosen = null;
  let limit = PAGE;

  function pick() {
    chosen = picker.selectedIndex === 0 ? null : picker.value;
    refresh();
  }

  function showMore() {
    limit += PAGE;
    refresh();
  }

  async function refresh() {
    const requested = chosen;
    const timeline = await get(`${stack.path}/timeline`, { operation: requested, limit });
    const { operation, operations, bars } = timeline;
    if (requested !== chosen) return;
    if (!operation) return fill(chart, h("p", { class: "empty" }, "No operation has started yet."));
    const option = (each) =>
      h(
        "option",
        { value: each.number },
        `${each.number}: ${each.action}, ${new Date(each.started_at * 1000).toLocaleString()}`,
      );
    fill(picker, operations.toReversed().map(option));
    picker.value = operation.number;
    const length = timeline.until - operation.started_at;
    fill(
      summary,
      badge(operation.status),
      duration(length),
      h(
        "span",
        { class: "muted" },
        `${counted(timeline.bar_count, "action")}; the critical path is underlined in blue`,
      ),
    );
    const hidden = timeline.bar_count - bars.length;
    fill(
      chart,
      bars.length
        ? drawn(bars, operation.started_at, timeline.until, stack)
        : h("p", { class: "empty" }, "No resource needed an action."),
      hidden > 0 &&
        h(
          "p",
          { class: "row padded muted" },
          `${counted(hidden, "shorter action")} not shown.`,
          button("Show more", showMore),
        ),
    );
  }

  return { element, refresh };
}

function drawn(bars, start, end, stack) {
  const share = (seconds) => `${(100 * seconds) / Math.max(end - start, 0.001)}%`;

  function attempt(each, bar) {
    const seconds = (each.ended_at ?? end) - each.started_at;
    const outcome = each.lost ? "lost executor" : each.status;
    const text = `${bar.action}, attempt ${each.number}: ${outcome} after ${duration(seconds)}. ${each.reason}`;
    const label = each.lost
      ? "lost executor"
      : each.status === "FAILED"
        ? "FAILED"
        : each.number > 1
          ? "retry"
          : bar.action.toLowerCase();
    const style = { left: share(each.started_at - start), width: share(seconds) };
    return h(
      "span",
      {
        class: `attempt ${stateOf(each.status)} ${each.lost ? "lost" : ""}`,
        style,
        title: text,
        role: "img",
        "aria-label": text,
      },
      h("span", {}, label),
    );
  }

  function row(bar) {
    const critical = bar.critical ? "critical" : "";
    const failures = bar.attempts.filter((each) => each.status === "FAILED");
    const name = {
      class: `link bar-name ${critical}`,
      "data-key": bar.first_sequence,
      title: bar.critical ? `${bar.path}: on the critical path` : bar.path,
    };
    return [
      button(bar.path, () => stack.select(bar), name),
      h(
        "div",
        { class: `track ${critical}` },
        bar.attempts.map((each) => attempt(each, bar)),
      ),
      h("time", {}, duration((bar.attempts.at(-1).ended_at ?? end) - bar.attempts[0].started_at)),
      failures.map((each) => h("p", { class: "retries" }, `Attempt ${each.number} FAILED: ${each.reason}`)),
    ];
  }

  const ticks = [0, 1, 2, 3, 4].map((quarter) => h("span", {}, duration(((end - start) * quarter) / 4)));
  return h("div", { class: "bars" }, h("span"), h("div", { class: "axis" }, ticks), h("span"), bars.map(row));
}
