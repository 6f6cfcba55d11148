// The graph tab: the picture and the outline, which share what is unfolded and what is selected.

import { get } from "./api.js";
import { canvas } from "./canvas.js";
import { SIGNS, badge, button, counted, fill, h } from "./dom.js";
import { buildModel, isOpen, visible } from "./model.js";
import { outline } from "./outline.js";

/** Nested stacks and groups start unfolded while the picture stays within this many boxes. */
const FIRST_BOXES = 30;
const MATCHES_SHOWN = 100;

export function graphTab(stack) {
  const unfolded = new Set();
  const met = new Set();
  let model = null;
  let picture = null;
  let selected = null;

  const handlers = { onSelect, onToggle, onFocus: (key) => picture.reveal(key) };
  const list = outline(handlers);
  const search = h("input", {
    type: "search",
    placeholder: "Find a resource",
    "aria-label": "Find a resource",
    oninput: () => model && draw(),
  });
  const surface = h("div", {
    class: "canvas",
    role: "img",
    "aria-label": "The dependency graph. The list of resources holds the same.",
  });
  const legend = h("div", { class: "legend row" });
  const zoom = h(
    "div",
    { class: "zoom row" },
    button("+", () => picture?.zoom(1.3), { "aria-label": "Zoom in" }),
    button("−", () => picture?.zoom(1 / 1.3), { "aria-label": "Zoom out" }),
    button("Fit", () => picture?.fitAll()),
  );
  const element = h(
    "div",
    { class: "graph" },
    h("div", { class: "outline" }, search, list.element),
    h("div", { class: "stage" }, surface, zoom, legend),
  );

  async function refresh() {
    const response = await get(`${stack.path}/graph`);
    if (stack.signal.aborted || !element.isConnected) return;
    model = buildModel(response);
    picture ??= canvas(surface, handlers, stack.signal);
    unfoldSmall();
    draw();
  }

  /** Decides once for each item, when it first has members, so that a user's own folding is kept. */
  function unfoldSmall() {
    let boxes = [...visible(model.root, unfolded)].length;
    for (const [item] of visible(model.root, unfolded)) {
      if (!item.children.length || met.has(item.key)) continue;
      met.add(item.key);
      if (boxes + item.children.length > FIRST_BOXES) continue;
      boxes += item.children.length;
      unfolded.add(item.key);
    }
  }

  function draw() {
    const leftOut = picture.draw(model.root, unfolded, selected);
    list.draw(
      search.value ? matches(search.value.toLowerCase()) : Array.from(visible(model.root, unfolded), outlineRow),
      selected,
    );
    const counts = Object.entries(model.root.counts).filter(([, count]) => count);
    fill(
      legend,
      counts.length
        ? counts.map(([state, count]) => badge(`${SIGNS[state]} ${count.toLocaleString("en")} ${state}`, state))
        : badge("No resources", "waiting"),
      leftOut > 0 && badge(`${counted(leftOut, "edge")} not drawn`, "waiting"),
    );
  }

  const outlineRow = ([item, depth]) => ({
    item,
    depth,
    label: item.name,
    open: item.children.length ? isOpen(item, unfolded) : null,
  });

  function matches(text) {
    const found = [...model.items.values()].filter(
      (item) => item.node && `${item.path} ${item.node.type} ${item.state}`.toLowerCase().includes(text),
    );
    return found.slice(0, MATCHES_SHOWN).map((item) => ({ item, depth: 0, label: item.path, open: null }));
  }

  function onToggle(key) {
    if (!model.items.get(key).children.length) return;
    if (!unfolded.delete(key)) unfolded.add(key);
    met.add(key);
    draw();
    picture.reveal(key);
  }

  function onSelect(key) {
    const item = model.items.get(key);
    if (item && !item.node) return unfolded.has(key) || onToggle(key);
    stack.select(item?.node ?? null);
  }

  function select(resource) {
    if (!model) return;
    const onPath = [...model.items.values()].filter((each) => each.node && each.path === resource?.path);
    const item = onPath.find((each) => each.node.stack_id === resource.stack_id) ?? onPath[0];
    selected = item?.key ?? null;
    for (let ancestor = item?.parent; ancestor; ancestor = ancestor.parent) unfolded.add(ancestor.key);
    draw();
    if (item) picture.reveal(selected);
  }

  return { element, refresh, select };
}
