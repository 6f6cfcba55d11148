// The graph's picture, drawn by Cytoscape. Labels are painted on a canvas, so they cannot be markup.

import cytoscape from "../vendor/cytoscape/cytoscape.js";
import { SIGNS, counted } from "./dom.js";
import { BOX, PADDING, arrange } from "./layout.js";
import { drawnEdges, isOpen, visible } from "./model.js";

const LABEL_CHARACTERS = 24;
const LARGEST_FIT = 1.15;

export function canvas(container, { onSelect, onToggle }, signal) {
  const cy = cytoscape({
    container,
    style: styles(),
    minZoom: 0.05,
    maxZoom: 2.5,
    autoungrabify: true,
    autounselectify: true,
    boxSelectionEnabled: false,
  });
  let shape = null;
  /** Until a person pans or zooms, the picture keeps fitting its window. */
  let following = true;

  cy.on("tap", (event) => onSelect(event.target === cy || event.target.isEdge() ? null : event.target.id()));
  cy.on("dbltap", "node", (event) => onToggle(event.target.id()));
  cy.on("dragpan scrollzoom pinchzoom", () => (following = false));
  cy.on("resize", () => following && fit());
  addEventListener("stoker-theme", () => cy.style(styles()), { signal });
  signal.addEventListener("abort", () => cy.destroy());

  function fit(elements = cy.elements()) {
    cy.fit(elements, 48);
    if (cy.zoom() > LARGEST_FIT) cy.zoom(LARGEST_FIT).center(elements);
  }

  /** Lays out again only if the boxes or edges have changed; otherwise it only recolours. Returns the number of edges left out. */
  function draw(root, unfolded, selected) {
    const items = Array.from(visible(root, unfolded), ([item]) => item);
    const parents = [root, ...items.filter((item) => isOpen(item, unfolded))];
    const edges = parents.flatMap((parent) => (parent.drawn ??= drawnEdges(parent)));
    const newShape = [items.map((item) => item.key), edges.map(([from, to]) => `${from.key}>${to.key}`)].join();
    const changed = newShape !== shape;
    shape = newShape;
    cy.batch(() => {
      if (changed) rebuild(root, unfolded, items, edges);
      for (const item of items) {
        const [node, look] = [
          cy.getElementById(item.key),
          appearance(item, isOpen(item, unfolded), item.key === selected),
        ];
        if (Object.entries(look).some(([name, value]) => node.data(name) !== value)) node.data(look);
      }
      cy.edges(".chosen").removeClass("chosen");
      if (selected) cy.getElementById(selected).connectedEdges().addClass("chosen");
    });
    if (changed && following) fit();
    return parents.reduce((sum, parent) => sum + parent.edges.length, 0) - edges.length;
  }

  function rebuild(root, unfolded, items, edges) {
    const { centres, bends } = arrange(root, unfolded, container.clientWidth / container.clientHeight || 1.6);
    const node = (item) => ({
      data: { id: item.key, parent: item.parent.key || undefined },
      position: centres.get(item.key),
    });
    const edge = (pair) => {
      const [source, target] = pair.map((item) => item.key);
      return { data: { source, target, ...curve(centres.get(source), centres.get(target), bends.get(pair)) } };
    };
    cy.elements().remove();
    cy.add({ nodes: items.map(node), edges: edges.map(edge) });
  }

  /** Brings an item into view, at a size that can be read. */
  function reveal(key) {
    const node = cy.getElementById(key);
    const [box, view] = [node.boundingBox(), cy.extent()];
    if (
      node.empty() ||
      (cy.zoom() > 0.5 && box.x1 >= view.x1 && box.x2 <= view.x2 && box.y1 >= view.y1 && box.y2 <= view.y2)
    )
      return;
    following = false;
    fit(node);
  }

  function zoom(factor) {
    following = false;
    cy.zoom({ level: cy.zoom() * factor, renderedPosition: { x: cy.width() / 2, y: cy.height() / 2 } });
  }

  function fitAll() {
    following = true;
    fit();
  }

  return { draw, reveal, zoom, fitAll };
}

function appearance(item, open, selected) {
  const short = (text) => {
    const characters = [...text.replace(/\s/g, " ")];
    return characters.length > LABEL_CHARACTERS
      ? `${characters.slice(0, LABEL_CHARACTERS - 1).join("")}…`
      : characters.join("");
  };
  const title = `${SIGNS[item.state]} ${short(item.name)}`;
  const { failed, complete } = item.counts;
  const summary = failed
    ? `${failed} of ${item.total} failed`
    : complete < item.total
      ? `${complete} of ${item.total} complete`
      : counted(item.total, "resource");
  const folded = item.children.length > 0 && !open;
  const label = open
    ? `${title} · ${summary}`
    : `${title}\n${folded ? `▸ ${summary}` : short(item.node.type.split("/").at(-1))}`;
  return { label, state: item.state, folded, chosen: selected };
}

/**
 * An edge that leaves the right side of one box and enters the left of another, both level. Cytoscape
 * takes each bend as a share of the way between the two ends, and a distance from that line.
 */
function curve(source, target, route) {
  if (!route?.length) return {};
  const [from, to] = [
    { x: source.x + source.width / 2, y: source.y },
    { x: target.x - target.width / 2, y: target.y },
  ];
  const points = [{ x: route[0].x - 6, y: from.y }, ...route.slice(1, -1), { x: route.at(-1).x - 6, y: to.y }];
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const length = Math.hypot(dx, dy);
  return {
    leaves: `${source.width / 2}px 0px`,
    enters: `${-target.width / 2}px 0px`,
    weights: points.map(({ x, y }) => ((x - from.x) * dx + (y - from.y) * dy) / length ** 2),
    distances: points.map(({ x, y }) => ((y - from.y) * dx - (x - from.x) * dy) / length),
  };
}

function styles() {
  const page = getComputedStyle(document.body);
  const colour = (name) => page.getPropertyValue(`--${name}`).trim();
  const rule = (selector, style) => ({ selector, style });
  return [
    rule("node", {
      ...BOX,
      shape: "round-rectangle",
      "border-width": 1.5,
      color: colour("text"),
      "text-wrap": "wrap",
      "text-valign": "center",
      "font-size": 12.5,
      "line-height": 1.35,
      "font-family": "Segoe UI, Roboto, Helvetica Neue, Arial, sans-serif",
      "min-zoomed-font-size": 4,
    }),
    rule("node[label]", { label: "data(label)" }),
    ...Object.keys(SIGNS).map((state) =>
      rule(`node[state = "${state}"]`, { "background-color": colour(`${state}-tint`), "border-color": colour(state) }),
    ),
    rule("node[?folded]", { "border-style": "double", "border-width": 5 }),
    rule(":parent", {
      padding: PADDING,
      "background-opacity": 0.3,
      "border-width": 1,
      "text-valign": "top",
      "text-margin-y": -4,
      "font-weight": "bold",
    }),
    rule("node[?chosen]", { "outline-width": 3, "outline-offset": 2, "outline-color": colour("accent") }),
    rule("edge", {
      width: 1.4,
      "curve-style": "straight",
      "line-color": colour("edge"),
      "target-arrow-color": colour("edge"),
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.9,
    }),
    rule("edge.chosen", {
      width: 2.2,
      "line-color": colour("accent"),
      "target-arrow-color": colour("accent"),
      "z-index": 1,
    }),
    rule("edge[weights]", {
      "curve-style": "unbundled-bezier",
      "edge-distances": "endpoints",
      "source-endpoint": "data(leaves)",
      "target-endpoint": "data(enters)",
      "control-point-weights": "data(weights)",
      "control-point-distances": "data(distances)",
    }),
  ];
}
