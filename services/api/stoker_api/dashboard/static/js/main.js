// Handles signing in and the theme, and shows the view that the address names.

import { session } from "./api.js";
import { showCluster } from "./cluster.js";
import { button, fill, h } from "./dom.js";
import { showList } from "./list.js";
import { report } from "./live.js";
import { describe, showSignIn } from "./sign-in.js";
import { showStack } from "./stack.js";

const byId = (id) => document.getElementById(id);
const view = byId("view");
let current = null;

function route() {
  const [section, name, id, tab] = location.hash.split("/").slice(1).map(decoded);
  const link = (text, href, here) => h("a", { href, "aria-current": here && "page" }, text);
  const isAdmin = session.caller.role === "admin";
  fill(
    byId("sections"),
    link("Stacks", "#/", section !== "cluster"),
    isAdmin && link("Cluster", "#/cluster", section === "cluster"),
  );
  if (section === "stacks" && id && current?.id === id) return current.showTab(tab);
  const signal = leave();
  if (section === "stacks" && id) Object.assign(current, { id, showTab: showStack(view, name, id, tab, signal) });
  else if (section === "cluster") showCluster(view, signal);
  else showList(view, signal);
  view.focus();
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** Stops the view that is shown, and returns the signal that will stop the next. */
function leave() {
  current?.controller.abort();
  current = { controller: new AbortController() };
  view.replaceChildren();
  report(null);
  return current.controller.signal;
}

async function signIn(token) {
  try {
    await session.open(token);
  } catch (error) {
    return askForToken(describe(error));
  }
  enter();
}

function enter() {
  const { project, role } = session.caller;
  fill(
    byId("caller"),
    `${project} · ${role} `,
    button("Sign out", () => askForToken(""), { class: "quiet" }),
  );
  leave();
  route();
}

function askForToken(problem) {
  const signal = leave();
  session.close();
  fill(byId("sections"));
  fill(byId("caller"));
  showSignIn(view, problem, signal, enter);
}

/** `stoker up` prints an address with the token after `#`, which a browser never sends. */
function arrive() {
  const given = location.hash.startsWith("#/") ? null : new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    history.replaceState(null, "", "#/");
    signIn(given);
  } else if (session.caller) route();
  else if (session.token) signIn(session.token);
  else askForToken("");
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("stoker-theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
  dispatchEvent(new Event("stoker-theme"));
}

byId("theme").addEventListener("click", () => {
  localStorage.setItem("stoker-theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
prefersDark.addEventListener("change", applyTheme);
addEventListener("hashchange", arrive);
addEventListener("stoker-refused", () => askForToken("The token is no longer valid."));
addEventListener("keydown", (event) => {
  const search = view.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
});
applyTheme();
arrive();
