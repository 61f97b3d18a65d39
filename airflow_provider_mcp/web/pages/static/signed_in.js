// The page to which an authorization server sends the browser back.

import { airflowLink, failure, fill, h, post } from "./dom.js";

const VIEW = "/plugin/mcp#view=connections";
const reply = Object.fromEntries(new URLSearchParams(location.search));
// The code stays out of the browser's history.
history.replaceState(null, "", location.pathname);
try {
  const { conn_id } = await post("connections/end-sign-in", { reply });
  location.replace(`../..${VIEW}&${new URLSearchParams({ connection: conn_id })}`);
} catch (error) {
  fill(document.querySelector("main"), h("h1", {}, "The sign-in did not finish"), failure(error.message), airflowLink(VIEW, "Back to the connections"));
}
