// The form that asks for a token, a password or an application credential.

import { session } from "./api.js";
import { fill, h } from "./dom.js";

const field = (label, name, options) => h("label", {}, label, h("input", { name, required: true, ...options }));
const hidden = (autocomplete) => ({ type: "password", autocomplete });
const optional = (placeholder) => ({ required: false, placeholder });

const FIELDS = {
  Password: () => [
    field("User name", "user", { autocomplete: "username" }),
    field("Password", "secret", hidden("current-password")),
    field("Domain", "domain", optional("Default")),
    field("Project", "project", optional("Your default project")),
    field("Domain of the project", "project_domain", optional("The same domain")),
  ],
  "Application credential": () => [
    field("Credential id", "credential_id", { autocomplete: "off" }),
    field("Secret", "secret", hidden("off")),
  ],
  Token: () => [
    h(
      "p",
      { class: "muted" },
      "Use STOKER_TOKEN from the server's env file, or make one with ",
      h("code", {}, "stoker token create"),
      ".",
    ),
    field("Token", "token", hidden("off")),
  ],
};

export const describe = (error) => (error.status ? error.message : "No response from the server.");

/** Shows the form, with `problem` as its error. Calls `onSignedIn` once the server has accepted a token. */
export async function showSignIn(view, problem, signal, onSignedIn) {
  document.title = "Sign in · Stoker";
  const offered = await session.isSignInOffered().catch(() => false);
  if (signal.aborted) return;
  const methods = offered ? Object.keys(FIELDS) : ["Token"];
  const options = methods.map((name) => h("option", {}, name));
  const method = h("select", { onchange: () => fill(fields, ...FIELDS[method.value]()) }, options);
  const fields = h("div", { class: "fields" }, FIELDS[methods[0]]());
  const alert = h("p", { class: "error", role: "alert" }, problem);

  async function onsubmit(event) {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(event.target));
    try {
      await session.open(given.token?.trim() ?? (await session.exchange(given)));
    } catch (error) {
      alert.textContent = describe(error);
      return;
    }
    onSignedIn();
  }

  view.append(
    h(
      "form",
      { class: "card sign-in", onsubmit },
      h("h1", {}, "Sign in"),
      offered && h("label", {}, "Sign in with", method),
      fields,
      alert,
      h("button", { class: "primary" }, "Sign in"),
    ),
  );
  fields.querySelector("input").focus();
}
