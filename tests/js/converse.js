// Drives the server with the official TypeScript client.
// Usage: converse.js 1|2 WORKSPACE (stdio COMMAND | http URL TOKEN). Version 2 speaks the stateless revision.
import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const [version, workspace, kind, where, token] = process.argv.slice(2);
const modules = {
  1: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  2: ["client", "client/stdio"],
};
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules[version].map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const client = new Client({ name: "tests", version: "0" }, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
await client.connect(
  kind === "stdio"
    ? new StdioClientTransport({ command: where, args: ["serve"], env: process.env, cwd: workspace })
    : new StreamableHTTPClientTransport(new URL(where), {
        requestInit: { headers: { Authorization: `Bearer ${token}` } },
      }),
);
const call = (name, args, options) =>
  client.callTool({ name, arguments: args }, ...(version === "1" ? [undefined, options] : [options]));

assert((await client.listTools()).tools.some((tool) => tool.name === "vm-eval"));
await call("python", { code: "n = 41", inject: { ratio: 0.5 } });
assert.equal((await call("python", { code: "n + 2 * ratio" })).structuredContent.value, "42.0");

const onprogress = () => writeFileSync(`${workspace}/heard`, "");
const slow = await call("bash", { command: "v=kept; until [ -e heard ]; do sleep 0.05; done" }, { onprogress });
assert.equal(slow.structuredContent.exitCode, 0);

const cancellation = new AbortController();
const doomed = call("bash", { command: "touch begun; sleep 777" }, { signal: cancellation.signal });
while (!existsSync(`${workspace}/begun`)) await sleep(20);
cancellation.abort();
await assert.rejects(doomed);
// Over HTTP, the next request may overtake the cancellation.
let after;
do after = await call("bash", { command: "echo $v; pgrep sleep" });
while (after.structuredContent.error === "busy");
assert.equal(after.structuredContent.stdout, "kept\n");

assert((await call("bash", {})).isError);
await client.close();
console.log("conversed");
