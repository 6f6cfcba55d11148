// The buttons that act on a stack. Each action asks for confirmation first.

import { request, session } from "./api.js";
import { button, h } from "./dom.js";

/** The buttons that make sense for a stack with this status. */
export function actionButtons(stack, status) {
  if (!session.mayChange || status === "DELETE_COMPLETE") return [];
  const offer = (label, effect, body, danger = false) =>
    button(label, () => confirmed(stack, label, effect, body, danger), { class: danger && "danger" });
  const building = /^(CREATE|UPDATE)_IN_PROGRESS$/.test(status);
  return [
    /FAILED|ROLLBACK_COMPLETE/.test(status) &&
      offer("Retry", "Finishes the work from the stored revision. Resources that failed are replaced.", {
        retry: null,
      }),
    building &&
      offer("Cancel", "Starts no further actions. Those that are running finish, and nothing is undone.", {
        cancel_without_rollback: null,
      }),
    /^UPDATE_(IN_PROGRESS|FAILED)$/.test(status) &&
      offer("Roll back", "Returns to the last revision that completed.", { cancel_update: null }),
    offer("Delete", "Deletes the stack and all its resources. This cannot be undone.", null, true),
  ];
}

/** A modal question. It stays open, with the server's reason, if the request is refused. */
export function confirmed(stack, label, effect, body, danger = false) {
  const problem = h("p", { class: "error", role: "alert" });
  const yes = button(label, act, { class: `primary ${danger ? "danger" : ""}` });
  const no = button("Go back", () => dialog.close(), { class: "push", autofocus: true });
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", onclose: () => dialog.remove() },
    h("h2", { id: "question" }, `${stack.name}: ${label.toLowerCase()}?`),
    h("p", {}, effect),
    problem,
    h("div", { class: "row" }, no, yes),
  );

  async function act() {
    yes.disabled = true;
    try {
      await (body
        ? request(`${stack.path}/actions`, { method: "POST", body })
        : request(stack.path, { method: "DELETE" }));
      dialog.close();
      stack.refresh();
    } catch (error) {
      problem.textContent = error.message;
      yes.disabled = false;
      no.focus();
    }
  }

  stack.signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}
