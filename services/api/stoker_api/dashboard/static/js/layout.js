// Positions the graph's boxes. Each unfolded item is laid out on its own, innermost first, and is then one big box.

import { Graph, layout } from "../vendor/dagre/dagre.js";
import { isOpen } from "./model.js";

export const BOX = { width: 184, height: 48 };
export const PADDING = 16;
const TITLE = 22;
const GAP = { x: 64, y: 16 };

/** Beyond these, a layered drawing is too long to read or too slow to make, and a grid does better. */
const MOST = { layers: 12, inLayer: 16, bends: 400 };

/** Returns each visible item's centre and width by key, and for layered edges the points that they bend through. */
export function arrange(root, unfolded, aspect) {
  const centres = new Map();
  const bends = new Map();

  function measure(item) {
    if (item !== root && !isOpen(item, unfolded)) return { item, ...BOX };
    const inner = drawing(item.children.map(measure), item.drawn, aspect);
    return { item, inner, width: inner.width + 2 * PADDING, height: inner.height + 2 * PADDING + TITLE };
  }

  function place(box, left, top) {
    centres.set(box.item.key, {
      x: left + box.width / 2,
      y: top + (box.height + (box.inner ? TITLE : 0)) / 2,
      width: box.width,
    });
    const [x, y] = [left + PADDING, top + PADDING + TITLE];
    for (const child of box.inner?.boxes ?? []) place(child, x + child.left, y + child.top);
    for (const [edge, points] of box.inner?.routes ?? [])
      bends.set(
        edge,
        points.map((point) => ({ x: x + point.x, y: y + point.y })),
      );
  }

  place(measure(root), 0, 0);
  return { centres, bends };
}

/** The boxes with edges come first; those with none go in a grid below them. */
function drawing(boxes, edges, aspect) {
  const linked = new Set(edges.flat());
  const [joined, loose] = [boxes.filter((box) => linked.has(box.item)), boxes.filter((box) => !linked.has(box.item))];
  const upper =
    joined.length && suitsLayers(joined, edges) ? layered(joined, edges) : grid(joined, aspect, 0, GAP.x, GAP.x, true);
  const lower = grid(loose, aspect, upper.width, GAP.y, GAP.y, false);
  const offset = upper.height + (joined.length && loose.length ? 2 * GAP.y : 0);
  for (const box of loose) box.top += offset;
  return { boxes, routes: upper.routes, width: Math.max(upper.width, lower.width), height: offset + lower.height };
}

function suitsLayers(boxes, edges) {
  const needs = Map.groupBy(edges, ([, to]) => to);
  const layer = new Map();
  for (const { item } of boxes)
    layer.set(item, Math.max(-1, ...(needs.get(item) ?? []).map(([from]) => layer.get(from) ?? 0)) + 1);
  const layers = [...Map.groupBy(layer.values(), (number) => number).values()];
  const bends = edges.reduce((sum, [from, to]) => sum + Math.abs(layer.get(to) - layer.get(from)), 0);
  return layers.length <= MOST.layers && layers.every((each) => each.length <= MOST.inLayer) && bends <= MOST.bends;
}

function layered(boxes, edges) {
  const graph = new Graph().setGraph({ rankdir: "LR", ranksep: GAP.x, nodesep: GAP.y, edgesep: 12 });
  for (const { item, width, height } of boxes) graph.setNode(item.key, { width, height });
  for (const [from, to] of edges) graph.setEdge(from.key, to.key, {});
  layout(graph);
  for (const box of boxes) {
    const { x, y } = graph.node(box.item.key);
    Object.assign(box, { left: x - box.width / 2, top: y - box.height / 2 });
  }
  const routes = edges.map((edge) => [edge, graph.edge(edge[0].key, edge[1].key).points.slice(1, -1)]);
  return { routes, width: graph.graph().width, height: graph.graph().height };
}

/** Rows that together have about the window's shape. With `winding`, every other row runs back, as a chain would. */
function grid(boxes, aspect, leastWidth, gapX, gapY, winding) {
  const area = boxes.reduce((sum, box) => sum + (box.width + gapX) * (box.height + gapY), 0);
  const limit = Math.max(leastWidth, Math.sqrt(area * aspect));
  let [left, top, width, height, row] = [0, 0, 0, 0, 0];
  for (const box of boxes) {
    if (left && left + box.width > limit) [left, top, row] = [0, height + gapY, row + 1];
    Object.assign(box, { left, top, row });
    [width, height] = [Math.max(width, left + box.width), Math.max(height, top + box.height)];
    left += box.width + gapX;
  }
  if (winding) for (const box of boxes) if (box.row % 2) box.left = width - box.left - box.width;
  return { width, height };
}
