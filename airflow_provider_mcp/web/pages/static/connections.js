// The MCP connections, whether each works, and the way to sign one in.

import { address } from "./address.js";
import { badge, button, failure, fill, h, leaveFor, load, moment, notice, post, section, table } from "./dom.js";

// A browser opens six connections to a host, and a click must not wait for one.
const CHECKS_AT_ONCE = 4;

const muted = (...text) => h("p", { class: "muted" }, text);

function expiry({ expires_at, is_renewed }) {
  if (!expires_at) return muted("It is signed in, and the server names no expiry.");
  if (is_renewed) return muted("Its token expires at ", moment(expires_at), ", and tasks renew it.");
  return h("p", {}, "Its sign-in expires at ", moment(expires_at), ", and cannot be renewed.");
}

const statePart = ({ state, note, sign_in }) =>
  state ? [badge(state), note && muted(note), state === "works" && sign_in && expiry(sign_in)] : muted("Checking…");

function signInButton(conn_id, scope, { state, sign_in }, problem) {
  async function begin({ target }) {
    target.disabled = true;
    fill(problem);
    try {
      leaveFor((await post("connections/begin-sign-in", { conn_id, scope })).address);
      // Back may bring this very page again.
      setTimeout(() => (target.disabled = false), 3000);
    } catch (error) {
      fill(problem, failure(error.message));
      target.disabled = false;
    }
  }
  return button(sign_in ? "Sign in again" : "Sign in", begin, { class: (state === "needs a sign-in" || Boolean(scope)) && "primary" });
}

function row(connection, { connection: named, scope: wanted = "" }) {
  const { id, server, policy = [], may_edit } = connection;
  const scope = id === named ? wanted : "";
  const [state, action, problem] = [h("div", {}, statePart(connection)), h("div"), h("div")];
  async function check() {
    const found = await post("connections/check", { conn_id: id }).catch((error) => ({ state: "not checked", note: error.message }));
    fill(state, statePart(found), scope && muted("The sign-in will ask for: ", scope));
    if (found.offers_sign_in && may_edit) fill(action, signInButton(id, scope, found, problem));
    else if (found.state === "needs a sign-in") fill(action, muted("Ask someone who may edit it."));
  }
  const cells = [h(id === named ? "strong" : "span", {}, id), h("code", {}, server), policy.map((words) => h("div", {}, words)), [state, problem], action];
  return { cells, check: !connection.state && check };
}

export async function connectionsView() {
  const asked = address();
  const { connections } = await load("connections", { named: asked.connection ?? "" });
  const isNamed = ({ id }) => id === asked.connection;
  const rows = connections.toSorted((a, b) => isNamed(b) - isNamed(a)).map((connection) => row(connection, asked));
  const checks = rows.map(({ check }) => check).filter(Boolean);
  Array.from({ length: CHECKS_AT_ONCE }, async () => {
    while (checks.length) await checks.shift()();
  });
  return section(
    "Connections to MCP servers",
    asked.connection && !connections.some(isNamed) && failure(`You may not read the connection ${asked.connection}, or the API server does not know it.`),
    rows.length
      ? [table(["Connection", "Server", "Policy", "State", ""], rows.map(({ cells }) => cells)), muted("Checked from the API server just now. A worker on another network may get a different answer.")]
      : notice("No MCP connection to show", "Those that you may read appear here. Add one of the type MCP Tools under Admin → Connections."),
  );
}
