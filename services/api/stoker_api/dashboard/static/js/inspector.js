// The panel for one resource: its properties, attributes and events.

import { get } from "./api.js";
import { badge, button, fill, h, moment, values } from "./dom.js";

const EVENTS_SHOWN = 30;

export function inspector(stack) {
  const close = () => stack.select(null);
  const element = h("aside", { class: "inspector card padded", hidden: true, "aria-label": "Resource", tabindex: 0 });
  let target = null;
  let opener = null;
  addEventListener("keydown", (event) => event.key === "Escape" && !document.querySelector("dialog") && close(), {
    signal: stack.signal,
  });

  const draw = (...content) =>
    fill(
      element,
      h("header", {}, h("h2", {}, target.path), button("✕", close, { class: "quiet", "aria-label": "Close" })),
      content,
    );

  /** Returns the URL and the content for a resource. Two can share a path, so its own stack is asked first. */
  async function load({ path, name, stack_id }) {
    const read = async (url) => [url, details((await get(url)).resource)];
    const byPath = `${stack.path}/resources/${encodeURIComponent(path)}`;
    const byName = stack_id === stack.id ? byPath : `/stacks/${stack_id}/resources/${encodeURIComponent(name)}`;
    return read(byName)
      .catch((error) => (error.status === 404 && byName !== byPath ? read(byPath) : Promise.reject(error)))
      .catch((error) => [byPath, h("p", { class: "muted" }, error.message)]);
  }

  async function refresh() {
    if (target === null) return;
    const requested = target;
    const [url, content] = await load(target);
    const events = await get(`${url}/events`, { sort_dir: "desc", limit: EVENTS_SHOWN }).then(
      (response) => response.events,
      () => [],
    );
    if (requested === target)
      draw(content, events.length > 0 && [h("h3", {}, "Events"), h("ol", {}, events.map(eventItem))]);
  }

  /** Shows a `{path, name, stack_id}`, or closes the panel for null. */
  function show(chosen) {
    const hadFocus = element.contains(document.activeElement);
    if (!hadFocus) opener = document.activeElement;
    if (chosen?.stack_id === target?.stack_id && chosen?.name === target?.name) return;
    target = chosen;
    element.hidden = target === null;
    if (target === null) return hadFocus && opener?.focus();
    draw();
    refresh();
  }

  return { element, refresh, show };
}

function details(resource) {
  const facts = {
    "physical id": resource.physical_resource_id,
    "depends on": resource.depends_on.join(", "),
    "paused at": resource.hook,
  };
  return [
    h("p", { class: "muted" }, resource.resource_type),
    h("p", {}, badge(resource.resource_status)),
    h("p", {}, resource.resource_status_reason),
    values(
      "Identity",
      Object.entries(facts).filter(([, value]) => value),
    ),
    values("Drift", Object.entries(resource.drift ?? {})),
    values("Properties", Object.entries(resource.properties ?? {})),
    values("Attributes", Object.entries(resource.attributes ?? {})),
  ];
}

function eventItem(event) {
  const attempt =
    event.attempt > 1 && h("span", { class: "muted", title: `Attempt ${event.attempt}` }, ` #${event.attempt}`);
  return h(
    "li",
    {},
    badge(event.resource_status),
    " ",
    moment(event.time),
    attempt,
    h("p", {}, event.resource_status_reason),
  );
}
