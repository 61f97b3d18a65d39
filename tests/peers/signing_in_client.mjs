// Signs in with the official TypeScript client. It prints the address to visit, reads the code, and prints a call's result.
import { createRequire } from "node:module";
import { createInterface } from "node:readline/promises";

const [peers, url, redirectUrl] = process.argv.slice(2);
const require = createRequire(`${peers}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  redirectToAuthorization: (address) => console.log(address.href),
};
for (const name of ["ClientInformation", "Tokens", "CodeVerifier"]) {
  authProvider[`save${name}`] = (value) => (kept[name] = value);
  authProvider[name[0].toLowerCase() + name.slice(1)] = () => kept[name];
}
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const [first, client] = [transport(), new Client({ name: "test", version: "1" })];
await client.connect(first).catch(() => {});
const lines = createInterface(process.stdin);
await first.finishAuth(await lines.question(""));
lines.close();
kept.Tokens.access_token = "expired"; // So that it has to refresh.
await client.connect(transport());
console.log(JSON.stringify(await client.callTool({ name: "number", arguments: { value: 5 } })));
await client.close();
