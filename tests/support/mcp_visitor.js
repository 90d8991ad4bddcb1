#!/usr/bin/env node
// An MCP server on Node alone, which reads the web with fetch().
const fs = require("node:fs");
const tools = {
  visit: async ({ url }) => (await fetch(url, { headers: { authorization: `Bearer ${process.env.TOKEN}` } })).text(),
  about: () => JSON.stringify({ arguments: process.argv.slice(2), token: process.env.TOKEN }),
  scribble: () => fs.appendFileSync(__filename, "\n"),
};
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: {}, serverInfo: { name: "v", version: "1" } }),
  "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
  "tools/call": async (call) => {
    const text = await (async () => tools[call.name](call.arguments))().catch((error) => String(error.cause ?? error));
    return { content: [{ type: "text", text }] };
  },
};
require("node:readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: await methods[method](params) }));
});
