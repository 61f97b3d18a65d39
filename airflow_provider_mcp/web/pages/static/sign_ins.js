// The clients that are signed in with OAuth.

import { follow } from "./address.js";
import { button, failure, fill, h, load, moment, notice, table } from "./dom.js";

const REFRESH_MILLISECONDS = 3000;

export async function signInsView() {
  const [list, problem, stale] = [h("div"), h("div"), h("div")];
  // While the view is open a row never moves, since a click that was meant for it would revoke another.
  const rows = new Map();
  let hint, drawn, isOpen;

  async function revoke(row) {
    mark(row, "Revoking…");
    fill(problem);
    try {
      await load(`sign-ins/${row.id}`, {}, "DELETE");
      mark(row, "Revoked");
    } catch (error) {
      mark(row, null);
      fill(problem, failure(error.message));
    }
  }

  function mark(row, ending) {
    row.ending = ending;
    row.button.disabled = Boolean(ending);
    fill(row.button, ending ?? "Revoke");
  }

  function draw() {
    const cells = ({ user, client, redirect_uri, times, button }) => [user, h("p", {}, h("bdi", {}, client || "(no name)")), h("code", {}, redirect_uri), ...times.map(moment), button];
    const text = JSON.stringify([hint, [...rows.values()].map(({ id, times }) => [id, times])]);
    if (text === drawn) return;
    drawn = text;
    const headers = ["User", "Client", "Access went to", "Signed in", "Last renewed", "Ends", ""];
    fill(list, rows.size ? table(headers, [...rows.values()].map(cells)) : notice("No client is signed in", hint));
  }

  async function refresh() {
    const { is_on, sign_ins } = await load("sign-ins");
    hint = is_on ? "Give a client the endpoint's address, and it asks you to sign in." : "Signing in needs [mcp_provider] oauth = True.";
    for (const row of rows.values()) if (!row.ending && !sign_ins.some(({ id }) => id === row.id)) mark(row, "Ended");
    for (const found of sign_ins) {
      const row = rows.get(found.id) ?? { button: button("Revoke", ({ detail }) => detail > 1 || revoke(row)) };
      rows.set(found.id, Object.assign(row, found));
    }
    draw();
  }

  async function look() {
    if (!document.hidden && isOpen) await refresh().then(() => fill(stale), (error) => fill(stale, failure(`The list may be out of date: ${error.message}`)));
    setTimeout(look, REFRESH_MILLISECONDS);
  }

  await refresh();
  setTimeout(look, REFRESH_MILLISECONDS);
  follow(({ view }) => {
    isOpen = view === "sign-ins";
    if (isOpen) return;
    for (const { id, ending } of rows.values()) if (ending) rows.delete(id);
    draw();
  });
  return h("section", {}, h("h2", {}, "Clients that may run published DAGs"), list, problem, stale);
}
