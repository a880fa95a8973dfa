// A service that runs its tenants' code in computerd, through the official MCP SDK. It starts no process.
// It holds a token for each tenant, and none that could grant, mint or list.
//
// Usage: node service.js http://127.0.0.1:8750/mcp tokens.json [PORT]
// Then:  curl -d '6 * 7' http://127.0.0.1:3000/acme

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const MAX_CODE_BYTES = 1 << 20;

const [url, tokensFile, port = "3000"] = process.argv.slice(2);
if (!tokensFile) {
  console.error("usage: node service.js MCP_URL TOKENS_FILE [PORT]");
  process.exit(2);
}
const tokens = new Map(Object.entries(JSON.parse(readFileSync(tokensFile, "utf8"))));
const clients = new Map(); // by tenant, as promises

async function connect(token) {
  const client = new Client({ name: "example-service", version: "1.0.0" });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return client;
}

async function evaluate(tenant, code) {
  if (!clients.has(tenant)) clients.set(tenant, connect(tokens.get(tenant)));
  const connecting = clients.get(tenant);
  try {
    const client = await connecting;
    // The token decides the workspace. Variables belong to the session, and outlive this connection.
    const result = await client.callTool({ name: "eval", arguments: { code } });
    return result.structuredContent ?? { error: { message: result.content[0].text } };
  } catch (error) {
    // The daemon may have restarted, or the token been revoked. The next request connects again.
    if (clients.get(tenant) === connecting) clients.delete(tenant);
    connecting.then((client) => client.close()).catch(() => {});
    throw error;
  }
}

const refusal = (status, message) => [status, { error: { message } }];

async function answer(request) {
  // A real service takes the tenant from its own login, and never from the path.
  const tenant = request.url.slice(1);
  if (request.method !== "POST" || !tokens.has(tenant)) return refusal(404, "no such tenant");
  if (request.headers.origin) return refusal(403, "not for web pages");
  if (!(request.headers["content-length"] <= MAX_CODE_BYTES)) return refusal(413, "too long");
  const code = Buffer.concat(await request.toArray()).toString();
  return [200, await evaluate(tenant, code)];
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request).catch(({ message }) => refusal(502, message));
  response.writeHead(status, { "content-type": "application/json" }).end(`${JSON.stringify(body)}\n`);
});
server.listen(Number(port), "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
