// Shows the graph as a list, for a keyboard or a screen reader.

import { SIGNS, fill, h, keyed } from "./dom.js";

export function outline({ onSelect, onToggle, onFocus }) {
  const element = h("div", { role: "tree", "aria-label": "Resources", onkeydown, onclick, onfocusin });
  let rows = [];
  let cursor = null;

  /** `visibleRows` is a list of `{item, depth, label, open}`; `open` is null for what cannot fold. */
  function draw(visibleRows, selected) {
    rows = visibleRows;
    if (!rows.some(({ item }) => item.key === cursor)) cursor = rows[0]?.item.key;
    fill(
      element,
      rows.map((row) => treeItem(row, cursor, selected)),
    );
  }

  const moveTo = (key) => keyed(element, key).focus();

  /** The list is one stop for the Tab key: the row that last had the focus. */
  function onfocusin({ target }) {
    if (target === element) return;
    keyed(element, cursor)?.setAttribute("tabindex", -1);
    cursor = target.dataset.key;
    target.setAttribute("tabindex", 0);
  }

  function onclick({ target }) {
    const key = target.closest("[role=treeitem]")?.dataset.key;
    if (key === undefined) return;
    moveTo(key);
    (target.matches("[aria-expanded] .fold") ? onToggle : onSelect)(key);
  }

  function onkeydown(event) {
    const index = rows.findIndex(({ item }) => item.key === cursor);
    if (index < 0) return;
    const { item, open } = rows[index];
    const go = (to) => {
      if (!rows[to]) return;
      moveTo(rows[to].item.key);
      onFocus(cursor);
    };
    const act = {
      ArrowDown: () => go(index + 1),
      ArrowUp: () => go(index - 1),
      Home: () => go(0),
      End: () => go(rows.length - 1),
      ArrowRight: () => (open === false ? onToggle(cursor) : open && go(index + 1)),
      ArrowLeft: () => (open ? onToggle(cursor) : go(rows.findIndex((row) => row.item === item.parent))),
      Enter: () => onSelect(cursor),
      " ": () => onSelect(cursor),
    }[event.key];
    if (!act || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    act();
  }

  return { element, draw };
}

function treeItem({ item, depth, label, open }, cursor, selected) {
  const attributes = {
    role: "treeitem",
    class: item.state,
    "data-key": item.key,
    tabindex: item.key === cursor ? 0 : -1,
    title: label,
    "aria-label": `${label}, ${item.state}`,
    "aria-level": depth + 1,
    "aria-selected": String(item.key === selected),
    "aria-expanded": open === null ? null : String(open),
    style: { paddingLeft: `${2 + 12 * depth}px` },
  };
  return h(
    "div",
    attributes,
    h("span", { class: "fold" }, open !== null && (open ? "▾" : "▸")),
    h("span", { class: "sign" }, SIGNS[item.state]),
    h("span", { class: "name" }, label),
  );
}
