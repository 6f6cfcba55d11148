// The API's flat list of resources as a tree of things that fold.
//
// An item is a resource or a range. Ranges stand in for runs of neighbours in a large stack or group,
// so one unfold never draws more than MOST_NEIGHBOURS boxes, however many resources there are.

import { SIGNS, stateOf } from "./dom.js";

const MOST_NEIGHBOURS = 150;
const RANGE = 100;
const DENSE_EDGES = 100;
const MOST_EDGES = 500;

/** Gives the root item, and every item by its key. Keys stay the same from one answer to the next. */
export function buildModel({ stack, nodes }) {
  const held = Map.groupBy(nodes, (node) => node.stack_id);
  const items = new Map();

  function resource(node, parentKey) {
    const key = `${parentKey}/${encodeURIComponent(node.name.toWellFormed())}`;
    const item = { key, node, name: node.name, path: node.path, children: [], edges: [] };
    populate(item, held.get(node.nested_id) ?? []);
    return item;
  }

  function populate(owner, neighbours) {
    const members = neighbours.map((node) => resource(node, owner.key));
    const byName = new Map(members.map((item) => [item.name, item]));
    const edges = members.flatMap((item) =>
      item.node.depends_on.filter((name) => byName.has(name)).map((name) => [byName.get(name), item]),
    );
    adopt(owner, inOrder(members, edges), edges);
  }

  function adopt(owner, members, edges) {
    if (members.length > MOST_NEIGHBOURS) return adopt(owner, ...intoRanges(owner, members, edges));
    Object.assign(owner, { children: members, edges });
    for (const child of members) items.set(child.key, Object.assign(child, { parent: owner }));
    tally(owner);
  }

  function intoRanges(owner, members, edges) {
    const ranges = [];
    const rangeOf = new Map();
    for (let start = 0; start < members.length; start += RANGE) {
      const run = members.slice(start, start + RANGE);
      const [first, last] = [run[0].first ?? run[0].name, run.at(-1).last ?? run.at(-1).name];
      const level = (run[0].level ?? 0) + 1;
      const range = {
        key: `${owner.key}#${level}.${start}`,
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
    for (const range of ranges) adopt(range, range.run, range.inner);
    return [ranges, ranges.flatMap((range) => [...range.needs].map((source) => [source, range]))];
  }

  const root = { key: "", name: stack.name };
  populate(root, held.get(stack.id) ?? []);
  return { root, items };
}

/** `counts` are of the innermost resources. A range takes the most pressing state among them. */
function tally(item) {
  item.counts = { failed: 0, paused: 0, running: 0, waiting: 0, complete: 0 };
  if (item.node) item.state = item.node.hook ? "paused" : stateOf(item.node.status);
  if (item.node && !item.children.length) item.counts[item.state] = 1;
  for (const child of item.children) for (const state in SIGNS) item.counts[state] += child.counts[state];
  item.state ??= Object.keys(SIGNS).find((state) => item.counts[state]);
  item.total = Object.values(item.counts).reduce((sum, count) => sum + count);
}

/** Each item after all that it needs, and otherwise as given. Items in a cycle of stale edges come last. */
function inOrder(members, edges) {
  if (!edges.length) return members;
  const users = Map.groupBy(edges, ([from]) => from);
  const unmet = new Map();
  for (const [, to] of edges) unmet.set(to, (unmet.get(to) ?? 0) + 1);
  const order = members.filter((item) => !unmet.has(item));
  for (const item of order) {
    for (const [, user] of users.get(item) ?? []) {
      unmet.set(user, unmet.get(user) - 1);
      if (!unmet.get(user)) order.push(user);
    }
  }
  return order.concat(members.filter((item) => unmet.get(item)));
}

/** The edges to draw among an item's children. Where they are dense, those that others imply are left out. */
export function drawnEdges(owner) {
  if (owner.edges.length <= DENSE_EDGES) return owner.edges;
  const place = new Map(owner.children.map((item, index) => [item, index]));
  const needs = Map.groupBy(owner.edges, ([, to]) => to);
  const reach = new Map();
  return owner.children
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
    .slice(0, MOST_EDGES);
}

/** The items on show, outermost first. */
export function* visible(owner, unfolded, depth = 0) {
  for (const item of owner.children) {
    yield [item, depth];
    if (isOpen(item, unfolded)) yield* visible(item, unfolded, depth + 1);
  }
}

export const isOpen = (item, unfolded) => item.children.length > 0 && unfolded.has(item.key);
