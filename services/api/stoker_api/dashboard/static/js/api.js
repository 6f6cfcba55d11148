// The API's client. The token lives as long as the tab, and travels only in a header.

const ROOT = new URL("../../", import.meta.url);

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const session = {
  /** `{project, role, name}`, once the server has accepted the token. */
  caller: null,
  get token() {
    return sessionStorage.getItem("stoker-token");
  },
  get mayChange() {
    return this.caller.role !== "reader";
  },
  async open(token) {
    if (!/^[!-~]+$/.test(token)) throw new ApiError(401, "That is not a token.");
    this.caller = await (await send(new URL("whoami", ROOT), { token })).json();
    sessionStorage.setItem("stoker-token", token);
  },
  /** Resolves to whether the server takes passwords and application credentials. */
  async isSignInOffered() {
    return (await (await send(new URL("sign-in", ROOT), { token: null })).json()).offered;
  },
  /** Resolves to a token for a password or an application credential. */
  async exchange(body) {
    return (await (await send(new URL("sign-in", ROOT), { method: "POST", body, token: null })).json()).token;
  },
  close() {
    sessionStorage.removeItem("stoker-token");
    this.caller = null;
  },
};

async function send(url, { method = "GET", body, signal, token = session.token }) {
  const headers = { ...(token && { "X-Auth-Token": token }), ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(url, { method, headers, signal, body: body && JSON.stringify(body), cache: "no-store" });
  if (response.ok) return response;
  const errorBody = await response.json().catch(() => null);
  throw new ApiError(response.status, errorBody?.error?.message ?? `The server responded with the status ${response.status}.`);
}

/** Sends a request to a `path` below the project's endpoint. */
export function request(path, { query = {}, ...options } = {}) {
  const url = new URL(`v1/${encodeURIComponent(session.caller.project)}${path}`, ROOT);
  for (const [name, value] of Object.entries(query)) if (value != null) url.searchParams.set(name, value);
  return send(url, options);
}

export const get = async (path, query) => (await request(path, { query })).json();

export const stackPath = (name, id) => `/stacks/${encodeURIComponent(name)}/${encodeURIComponent(id)}`;
