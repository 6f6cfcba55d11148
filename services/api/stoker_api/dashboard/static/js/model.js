// Turns the API's flat list of resources into a tree of items that can be folded.
//
// An item is a resource or a range. Ranges stand in for runs of siblings in a large stack or group,
// so one unfold never draws more than MAX_SIBLINGS boxes, however many resources there are.

import { SIGNS, stateOf } from "./dom.js";

const MAX_SIBLINGS = 150;
const RANGE = 100;
const DENSE_EDGES = 100;
const MAX_EDGES = 500;

/** Returns the root item, and every item by its key. Keys stay the same from one response to the next. */
export function buildModel({ stack, nodes }) {
  const nodesByStack = Map.groupBy(nodes, (node) => node.stack_id);
  const items = new Map();

  function resource(node, parentKey) {
    const key = `${parentKey}/${encodeURIComponent(node.name.toWellFormed())}`;
    const item = { key, node, name: node.name, path: node.path, children: [], edges: [] };
    populate(item, nodesByStack.get(node.nested_id) ?? []);
    return item;
  }

  function populate(parent, siblings) {
    const members = siblings.map((node) => resource(node, parent.key));
    const byName = new Map(members.map((item) => [item.name, item]));
    const edges = members.flatMap((item) =>
      item.node.depends_on.filter((name) => byName.has(name)).map((name) => [byName.get(name), item]),
    );
    setChildren(parent, inOrder(members, edges), edges);
  }

  function setChildren(parent, members, edges) {
    if (members.length > MAX_SIBLINGS) return setChildren(parent, ...intoRanges(parent, members, edges));
    Object.assign(parent, { children: members, edges });
    for (const child of members) items.set(child.key, Object.assign(child, { parent }));
    tally(parent);
  }

  function intoRanges(parent, members, edges) {
    const ranges = [];
    const rangeOf = new Map();
    for (let start = 0; start < members.length; start += RANGE) {
      const run = members.slice(start, start + RANGE);
      const [first, last] = [run[0].first ?? run[0].name, run.at(-1).last ?? run.at(-1).name];
      const level = (run[0].level ?? 0) + 1;
      const range = {
        key: `${parent.key}#${level}.${start}`,
        name: `${first} … ${last}`,
        first,
        last,
        level,
        run,
        inner: [],
        needs: new Set(),
      };
      for (const member of run) rangeOf.set(member, range);
      ranges.push(range);
    }
    for (const [from, to] of edges) {
      const [source, target] = [rangeOf.get(from), rangeOf.get(to)];
      if (source === target) source.inner.push([from, to]);
      else target.needs.add(source);
    }
    for (const range of ranges) setChildren(range, range.run, range.inner);
    return [ranges, ranges.flatMap((range) => [...range.needs].map((source) => [source, range]))];
  }

  const root = { key: "", name: stack.name };
  populate(root, nodesByStack.get(stack.id) ?? []);
  return { root, items };
}

/** Counts an item's innermost resources by state. A range takes the most urgent of those states. */
function tally(item) {
  item.counts = { failed: 0, paused: 0, running: 0, waiting: 0, complete: 0 };
  if (item.node) item.state = item.node.hook ? "paused" : stateOf(item.node.status);
  if (item.node && !item.children.length) item.counts[item.state] = 1;
  for (const child of item.children) for (const state in SIGNS) item.counts[state] += child.counts[state];
  item.state ??= Object.keys(SIGNS).find((state) => item.counts[state]);
  item.total = Object.values(item.counts).reduce((sum, count) => sum + count);
}

/** Sorts each item after its dependencies. Items in a cycle of stale edges come last. */
function inOrder(members, edges) {
  if (!edges.length) return members;
  const edgesToDependents = Map.groupBy(edges, ([from]) => from);
  const unmet = new Map();
  for (const [, to] of edges) unmet.set(to, (unmet.get(to) ?? 0) + 1);
  const order = members.filter((item) => !unmet.has(item));
  for (const item of order) {
    for (const [, dependent] of edgesToDependents.get(item) ?? []) {
      unmet.set(dependent, unmet.get(dependent) - 1);
      if (!unmet.get(dependent)) order.push(dependent);
    }
  }
  return order.concat(members.filter((item) => unmet.get(item)));
}

/** Returns the edges to draw among an item's children. In a dense graph, transitive edges are left out. */
export function drawnEdges(parent) {
  if (parent.edges.length <= DENSE_EDGES) return parent.edges;
  const place = new Map(parent.children.map((item, index) => [item, index]));
  const needs = Map.groupBy(parent.edges, ([, to]) => to);
  const reach = new Map();
  return parent.children
    .flatMap((item) => {
      const nearestFirst = (needs.get(item) ?? []).toSorted(([a], [b]) => place.get(b) - place.get(a));
      let reached = 0n;
      const kept = nearestFirst.filter(([from]) => {
        const bit = 1n << BigInt(place.get(from));
        if (reached & bit) return false;
        reached |= bit | (reach.get(from) ?? 0n);
        return true;
      });
      reach.set(item, reached);
      return kept;
    })
    .slice(0, MAX_EDGES);
}

/** Yields the visible items, outermost first. */
export function* visible(parent, unfolded, depth = 0) {
  for (const item of parent.children) {
    yield [item, depth];
    if (isOpen(item, unfolded)) yield* visible(item, unfolded, depth + 1);
  }
}

export const isOpen = (item, unfolded) => item.children.length > 0 && unfolded.has(item.key);
