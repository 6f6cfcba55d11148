// Builds the page's elements. A string given to these functions always becomes a text node, never markup.

/** Makes an element. `on…` keys are listeners, `style` is an object, and false or null values are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** Replaces an element's content, so that a live update takes neither the focus nor a selection away. */
export function fill(element, ...children) {
  const fresh = h("div", {}, children);
  fresh.normalize();
  const [before, after] = [element.childNodes, fresh.childNodes];
  if (before.length === after.length && [...after].every((node, index) => node.isEqualNode(before[index]))) return;
  const key = element.contains(document.activeElement) ? document.activeElement.dataset.key : undefined;
  element.replaceChildren(...after);
  if (key !== undefined) keyed(element, key)?.focus({ preventScroll: true });
}

export const keyed = (element, key) => element.querySelector(`[data-key="${CSS.escape(key)}"]`);

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);
}

export function table(headings, rows, whenEmpty) {
  if (!rows.length) return h("p", { class: "empty" }, whenEmpty);
  const body = rows.map((row) =>
    Array.isArray(row)
      ? h(
          "tr",
          {},
          row.map((cell) => h("td", {}, cell)),
        )
      : row,
  );
  const head = h(
    "tr",
    {},
    headings.map((heading) => h("th", { scope: "col" }, heading)),
  );
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/** A titled list of named JSON values; nothing if there are none. */
export function values(title, entries) {
  const json = (value) => JSON.stringify(value, null, JSON.stringify(value).length > 40 ? 1 : 0);
  const text = (value) => (typeof value === "string" && value !== "" ? value : json(value));
  const items = entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, h("pre", {}, text(value)))]);
  return entries.length > 0 && [h("h3", {}, title), h("dl", {}, items)];
}

/** Each state has a sign too, so colour is never the only way to tell. */
export const SIGNS = { failed: "✕", paused: "‖", running: "◐", waiting: "○", complete: "✓" };

export function stateOf(status) {
  if (status.endsWith("FAILED")) return "failed";
  if (status.endsWith("IN_PROGRESS")) return "running";
  return status.startsWith("INIT") ? "waiting" : "complete";
}

export const badge = (text, state = stateOf(text)) => h("span", { class: `badge ${state}` }, text);

/** `when` is ISO text, or seconds since the epoch. */
export function moment(when) {
  if (when == null) return null;
  const date = new Date(typeof when === "number" ? when * 1000 : when);
  const today = date.toDateString() === new Date().toDateString();
  return h("time", { datetime: date.toISOString() }, today ? date.toLocaleTimeString() : date.toLocaleString());
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
