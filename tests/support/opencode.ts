// Drives a real OpenCode server, over its HTTP API.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { call, textOf } from "./model.ts";
import { ROOT, signal, until } from "./world.ts";

export const OPENCODE = process.env.OPENCODE_CLI ?? join(ROOT, "node_modules/.bin/opencode");
export const shell = (command, rest) => call("shell", { command, ...rest });

/** Sets the world up for OpenCode, with no network. `plugins` are folders. */
export function configure(world, { plugins = [ROOT], ...config } = {}) {
  const folder = join(world.dir, ".config/opencode");
  mkdirSync(folder, { recursive: true });
  const options = { baseURL: world.model.url, apiKey: "none" };
  const provider = { local: { npm: "@ai-sdk/openai-compatible", options, models: { scripted: {}, other: {} } } };
  const plugin = plugins.map((path) => pathToFileURL(path).href);
  const settings = { provider, model: "local/scripted", share: "disabled", snapshot: false, plugin, ...config };
  writeFileSync(join(folder, "opencode.json"), JSON.stringify(settings));
  for (const name of ["AUTOUPDATE", "MODELS_FETCH", "FREE_MODELS", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE"])
    world.env[`OPENCODE_DISABLE_${name}`] = "1";
  Object.assign(world.env, {
    npm_config_offline: "true",
    npm_config_fetch_retries: "0",
    OPENCODE_SERVER_PASSWORD: "test",
  });
}

/** Another plugin, from the body of its `setup(ctx)`. Returns its folder. */
export function plugin(world, name, body) {
  world.write(
    `../${name}/package.json`,
    JSON.stringify({ name, type: "module", exports: { "./server": "./server.js" } }),
  );
  return join(
    world.write(`../${name}/server.js`, `export default { id: "${name}", async setup(ctx) {\n${body}\n} };`),
    "..",
  );
}

export class OpenCode {
  output = "";
  #world;

  static async serve(world, config) {
    configure(world, config);
    const server = new OpenCode();
    server.#world = world;
    server.child = spawn(OPENCODE, ["serve", "--hostname", "127.0.0.1", "--port", "0"], {
      cwd: world.cwd,
      env: world.env,
    });
    server.exited = once(server.child, "exit");
    world.cleanups.push(() => server.quit());
    for (const stream of [server.child.stdout, server.child.stderr])
      stream.on("data", (chunk) => (server.output += chunk));
    [server.url] = await until(
      () => /http:\/\/127\.0\.0\.1:\d+/.exec(server.output),
      () => server.output,
    );
    return server;
  }

  async api(path, body) {
    const headers = { authorization: `Basic ${btoa("opencode:test")}`, "content-type": "application/json" };
    const response = await fetch(`${this.url}/api${path}`, {
      headers,
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    });
    const text = await response.text();
    assert.ok(response.ok, `${path}: ${response.status} ${text}`);
    return text && (JSON.parse(text).data ?? JSON.parse(text));
  }

  async session(options) {
    const { id } = await this.api("/session", { title: "test", location: { directory: this.#world.cwd }, ...options });
    return new Session(this, this.#world, id);
  }

  async quit(how = "SIGTERM") {
    if (this.child.exitCode === null && this.child.signalCode === null) signal(this.child.pid, how);
    await this.exited;
  }
}

class Session {
  constructor(server, world, id) {
    [this.server, this.model, this.id] = [server, world.model, id];
  }

  post(action, body = {}) {
    return this.server.api(`/session/${this.id}/${action}`, body);
  }

  /** Resolves once the model has taken all these steps. */
  async begin(...steps) {
    this.model.script.push(...steps);
    await this.post("prompt", { text: "go" });
    await until(
      () => this.model.script.length === 0,
      () => `${this.server.output}\n${this.model.requests.at(-1)?.fresh}`,
    );
  }

  async isActive() {
    return this.id in (await this.server.api("/session/active"));
  }

  idle() {
    return until(
      async () => !(await this.isActive()),
      () => `${this.server.output}\n${this.model.requests.at(-1)?.fresh}`,
    );
  }

  /** The text of each of that message's results. The run may then be held for its jobs. */
  async results(...calls) {
    await this.begin(calls, "ok");
    const { messages } = this.model.requests.at(-1).body;
    const fresh = messages.slice(messages.findLastIndex(({ role }) => role === "assistant"));
    return fresh.filter(({ role }) => role === "tool").map(({ content }) => textOf(content));
  }

  /** Resolves to the text of the first request from now on that matches. */
  hears(pattern, from = this.model.requests.length) {
    return until(
      () => this.model.requests.slice(from).find(({ fresh }) => pattern.test(fresh))?.fresh,
      () => `${this.server.output}\n${this.model.requests.at(-1)?.fresh}`,
    );
  }
}
