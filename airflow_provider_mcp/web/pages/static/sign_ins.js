// The clients that are signed in with OAuth.

import { button, h, load, moment, notice, show, table } from "./dom.js";

export async function signInsView() {
  const list = h("div");
  const revoke = (id) => show(list, () => load(`sign-ins/${id}`, {}, "DELETE").then(draw));
  const row = ({ id, user, client, redirect_uri, times }) => [
    user,
    h("p", {}, h("bdi", {}, client || "(no name)")),
    h("code", {}, redirect_uri),
    ...times.map(moment),
    button("Revoke", () => revoke(id)),
  ];
  async function draw() {
    const { is_on, sign_ins } = await load("sign-ins");
    if (sign_ins.length) return table(["User", "Client", "Access went to", "Signed in", "Last renewed", "Ends", ""], sign_ins.map(row));
    return notice("No client is signed in", is_on ? "Give a client the endpoint's address, and it asks you to sign in." : "Signing in needs [mcp_provider] oauth = True.");
  }
  await show(list, draw);
  return h("section", {}, h("h2", {}, "Clients that may run published DAGs"), list);
}
