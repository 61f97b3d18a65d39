// Lists and calls a tool with the official TypeScript client, and prints what it saw.
import { createRequire } from "node:module";

const [peers, url, token] = process.argv.slice(2);
const require = createRequire(`${peers}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const client = new Client({ name: "test", version: "1" });
const requestInit = { headers: { authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
const { tools } = await client.listTools();
const progress = [];
const sync = await client.callTool({ name: "number", arguments: { value: 5 } }, undefined, {
  onprogress: (step) => progress.push(step.progress),
});
const job = await client.callTool({ name: "echo_async", arguments: { text: "hi" } });
console.log(JSON.stringify({ names: tools.map((tool) => tool.name), progress, sync, job }));
await client.close();
