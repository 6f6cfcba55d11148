// The operators' page: live services, executors, queues and recent reaps.

import { get } from "./api.js";
import { badge, duration, fill, h, moment, table } from "./dom.js";
import { keepFresh } from "./live.js";

export function showCluster(view, signal) {
  document.title = "Cluster · Stoker";
  const figures = h("div", { class: "figures" });
  const [executors, queues, reaps] = ["Executors", "Queues", "Recent reaps"].map((title) => {
    const body = h("div");
    return {
      body,
      card: h("section", { class: "card", "aria-label": title }, h("h2", { class: "padded" }, title), body),
    };
  });
  view.append(h("h1", {}, "Cluster"), figures, executors.card, queues.card, reaps.card);

  async function refresh() {
    const cluster = await get("/cluster");
    const sum = (key) => cluster.queues.reduce((total, queue) => total + queue[key], 0);
    const services = Object.entries(cluster.services).map(([name, count]) =>
      figure(count, `live ${name === "api" ? "API" : name}${count === 1 ? "" : "s"}`, count ? "" : "failed"),
    );
    fill(figures, services, figure(sum("running"), "actions running"), figure(sum("queued"), "actions queued"));
    fill(
      executors.body,
      table(
        ["Executor", "Pools", "Lease", "Load", "Started"],
        cluster.executors.map(executorRow),
        "No executor is running.",
      ),
    );
    fill(
      queues.body,
      table(
        ["Pool", "Queued", "Running", "Waiting for a signal", "Delayed", "Longest wait"],
        cluster.queues.map(queueRow),
        "There is no work.",
      ),
    );
    fill(
      reaps.body,
      table(["When", "Lost executor", "Attempts requeued"], cluster.reaps.map(reapRow), "No executor has been lost."),
    );
  }

  keepFresh(refresh, signal, 1000);
}

const figure = (count, label, state = "") =>
  h("div", { class: `card padded ${state}` }, h("strong", {}, count), h("span", { class: "muted" }, label));

const named = (executor) => `pid ${executor.pid} on ${executor.host}`;

function executorRow(executor) {
  const left = executor.lease_expires_in;
  return [
    named(executor),
    executor.pools.join(", "),
    left > 0 ? badge(`${left.toFixed(0)} s left`, "complete") : badge("expired", "failed"),
    [
      h("meter", { value: executor.running, max: executor.capacity, "aria-label": "Load" }),
      `${executor.running} of ${executor.capacity}`,
    ],
    moment(executor.started_at),
  ];
}

const queueRow = (queue) => [
  queue.pool,
  queue.queued,
  queue.running,
  queue.parked,
  queue.delayed,
  duration(queue.longest_wait),
];

const reapRow = (reap) => [moment(reap.at), named(reap), reap.attempts];
