// The page that lists the project's stacks.

import { get, stackPath } from "./api.js";
import { badge, button, counted, fill, h, moment, table } from "./dom.js";
import { keepFresh } from "./live.js";

const PAGE = 100;
const STATUSES = { "": "Any status", IN_PROGRESS: "In progress", FAILED: "Failed", COMPLETE: "Complete" };

export function showList(view, signal) {
  document.title = "Stacks · Stoker";
  let limit = PAGE;
  const search = h("input", { type: "search", placeholder: "Name or tag", "aria-label": "Search stacks" });
  const options = Object.entries(STATUSES).map(([value, text]) => h("option", { value }, text));
  const status = h("select", { "aria-label": "Status" }, options);
  const total = h("span", { class: "muted", role: "status" });
  const list = h("div", { class: "card" });
  view.append(
    h("div", { class: "row" }, h("h1", {}, "Stacks"), total, h("span", { class: "push" }), search, status),
    list,
  );

  async function refresh() {
    const filtered = search.value || status.value;
    const { stacks, count } = await get("/overview", {
      search: search.value.trim(),
      status: status.value || null,
      limit,
    });
    const nothing = filtered
      ? "No stack matches."
      : ["No stacks yet. Create one with ", h("code", {}, "stoker stack create NAME -t FILE")];
    total.textContent = counted(count, "stack");
    fill(
      list,
      table(["Name", "Status", "Reason", "Tags", "Changed"], stacks.map(row), nothing),
      count > stacks.length && h("p", { class: "padded" }, button("Show more", showMore)),
    );
  }

  function showMore() {
    limit += PAGE;
    fresh.now();
  }

  const fresh = keepFresh(refresh, signal, 1500);
  search.addEventListener("input", fresh.now);
  status.addEventListener("change", fresh.now);
}

function row(stack) {
  return [
    h("a", { href: `#${stackPath(stack.name, stack.id)}`, "data-key": stack.id }, h("strong", {}, stack.name)),
    [badge(stack.status), stack.needs_credentials && [" ", badge("Cannot scale or repair", "waiting")]],
    h("span", { class: "muted" }, stack.reason.length > 200 ? `${stack.reason.slice(0, 200)}…` : stack.reason),
    stack.tags.map((tag) => [badge(tag, "waiting"), " "]),
    moment(stack.changed_at),
  ];
}
