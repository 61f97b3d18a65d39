// Preloaded into the conformance suite: every request gets the bearer token in TOKEN.
const { subscribe } = require("node:diagnostics_channel");

subscribe("undici:request:create", ({ request }) => {
  request.addHeader("authorization", `Bearer ${process.env.TOKEN}`);
});
subscribe("http.client.request.created", ({ request }) => {
  request.setHeader("authorization", `Bearer ${process.env.TOKEN}`);
});
