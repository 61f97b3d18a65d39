// oidc-provider with its own login and consent pages. Takes the peers' folder, a port and the MCP server's URL.
import { createRequire } from "node:module";

const [peers, port, resource] = process.argv.slice(2);
const { default: Provider, errors } = await import(createRequire(`${peers}/`).resolve("oidc-provider"));

function getResourceServerInfo(_, indicator) {
  if (indicator !== resource) throw new errors.InvalidTarget();
  return { scope: "read", audience: resource, accessTokenFormat: "jwt", accessTokenTTL: 3600 };
}

new Provider(`http://127.0.0.1:${port}`, {
  scopes: ["openid", "offline_access", "read"],
  features: { registration: { enabled: true }, resourceIndicators: { enabled: true, getResourceServerInfo } },
}).listen(Number(port), "127.0.0.1");
