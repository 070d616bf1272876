// Drives one real Pi process.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { bash, call, textOf } from "./model.ts";
import { signal, until } from "./process.ts";

/** RPC mode has no command for these, so an extension supplies them. */
export const NAVIGATION = `
  pi.registerCommand("do-reload", { handler: (_args, ctx) => ctx.reload() });
  pi.registerCommand("do-tree", { handler: (id, ctx) => ctx.navigateTree(id) });`;

export class Pi {
  events = [];
  stdout = "";
  stderr = "";
  #world;
  #ids = 0;

  constructor(world, [program, ...args]) {
    this.#world = world;
    this.child = spawn(program, args, { cwd: world.cwd, env: world.env });
    this.exited = once(this.child, "close").then(([code]) => code);
    this.child.stdin.on("error", () => {});
    this.child.stderr.setEncoding("utf8").on("data", (chunk) => {
      this.stderr += chunk;
    });
    let unfinished = "";
    this.child.stdout.setEncoding("utf8").on("data", (chunk) => {
      if (this.stdout.length < 1 << 20) this.stdout += chunk;
      const lines = (unfinished + chunk).split("\n");
      unfinished = lines.pop();
      for (const line of lines) if (line.startsWith("{")) this.events.push(JSON.parse(line));
    });
  }

  get isRunning() {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  /** What Pi did last, for the message of a failure. */
  #recently() {
    const events = this.events.filter((event) => event.type !== "response").slice(-12);
    return [this.stderr, ...events.map((event) => JSON.stringify(event).slice(0, 400))].join("\n");
  }

  until(check) {
    const seen = () => this.#recently();
    return until(() => check() || assert.ok(this.isRunning, `Pi has exited.\n${seen()}`), seen);
  }

  /** The first event from index `from` on that `matches`. */
  event(matches, from = 0) {
    const isWanted = typeof matches === "string" ? (event) => event.type === matches : matches;
    return this.until(() => this.events.slice(from).find(isWanted));
  }

  async send(command, { mayFail = false } = {}) {
    const [id, from] = [`r${++this.#ids}`, this.events.length];
    this.child.stdin.write(`${JSON.stringify({ id, ...command })}\n`);
    const response = await this.event((event) => event.type === "response" && event.id === id, from);
    assert.ok(response.success || mayFail, JSON.stringify(response));
    return response.data;
  }

  /** Starts a run in which the model follows `steps`. Returns the index of the run's first event. */
  async begin(...steps) {
    const from = this.events.length;
    this.#world.model.script.push(...steps);
    await this.send({ type: "prompt", message: "go", streamingBehavior: "followUp" });
    return from;
  }

  /** The results of the tools that the model called, once the run has settled. */
  async results(from) {
    await this.until(() => this.#world.model.script.length === 0);
    await this.event("agent_settled", from);
    await this.idle();
    const ends = this.events
      .slice(from)
      .filter((event) => event.type === "tool_execution_end" && !event.parentToolCallId);
    ends.sort((a, b) => Number(a.toolCallId.slice(5)) - Number(b.toolCallId.slice(5)));
    return ends.map(({ result, isError, durationMs }) => {
      return {
        text: textOf(result.content),
        isError,
        details: result.details,
        data: result.structuredContent,
        durationMs,
      };
    });
  }

  async turn(...steps) {
    return this.results(await this.begin(...steps));
  }

  async tool(name, args) {
    return (await this.turn(call(name, args)))[0];
  }

  async bash(command, rest) {
    return (await this.turn(bash(command, rest)))[0];
  }

  async idle() {
    const count = (type) => this.events.filter((event) => event.type === type).length;
    while ((await this.send({ type: "get_state" })).isStreaming) {
      const settled = count("agent_settled");
      if ((await this.send({ type: "get_state" })).isStreaming)
        await this.until(() => count("agent_settled") > settled);
    }
  }

  /** Runs a slash command, and returns what the person was told. */
  async command(message) {
    const before = this.said().length;
    await this.send({ type: "prompt", message });
    return this.said().slice(before).join("\n");
  }

  said() {
    return this.events.filter((event) => event.method === "notify").map((event) => event.message);
  }

  footer() {
    return this.events.findLast((event) => event.method === "setStatus")?.statusText;
  }

  async entries() {
    return (await this.send({ type: "get_entries" })).entries;
  }

  /** The notices that stand in the session, on any branch. */
  async notices() {
    return (await this.entries()).filter((entry) => entry.customType === "bg-job");
  }

  /** Waits until there are `count` notices and Pi is at rest. Returns their texts. */
  async told(count = 1) {
    await until(
      async () => (await this.notices()).length >= count,
      () => [...this.said(), this.#recently()].join("\n"),
    );
    await this.idle();
    return (await this.notices()).map((notice) => notice.content);
  }

  /** After one more run, which gives a repeat its chance: the ids of all jobs told, in order. */
  async toldIds() {
    await this.turn("ok");
    return (await this.notices()).flatMap((notice) => notice.details.jobs.map((job) => job.id));
  }

  async sessionFile() {
    return (await this.send({ type: "get_state" })).sessionFile;
  }

  engine() {
    return until(
      () => this.#world.processes(/bg-handoff serve$/).find((engine) => engine.parent === this.child.pid)?.pid,
    );
  }

  async quit(how = "SIGTERM") {
    if (this.isRunning) signal(this.child.pid, how);
    await this.exited;
    assert.deepEqual(
      this.events.filter((event) => event.type === "extension_error"),
      [],
    );
  }
}

/**
 * The arguments for `world.extension` of a tool `sub_agent(prompt, ending)`. It works as sub-agent extensions do: a
 * child session in Pi's process, with the same extension, which ends with `quit`, by a bare `dispose`, or not at all.
 */
export const subAgents = (root) => [
  "sub-agents",
  `pi.registerTool({
    name: "sub_agent", label: "sub_agent", description: "Runs a sub-agent",
    parameters: { type: "object", properties: { prompt: { type: "string" }, ending: { type: "string" } } },
    async execute(_id, { prompt, ending }, _signal, _update, { cwd }) {
      const resourceLoader = new DefaultResourceLoader({ cwd, agentDir: getAgentDir(), additionalExtensionPaths: [${JSON.stringify(root)}] });
      await resourceLoader.reload();
      const { session } = await createAgentSession({ cwd, resourceLoader, sessionManager: SessionManager.inMemory(cwd) });
      await session.bindExtensions({});
      await session.prompt(prompt);
      if (ending === "quit") await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
      if (ending !== "never") session.dispose();
      return { content: [{ type: "text", text: "the sub-agent is done" }] };
    },
  });`,
  'import { createAgentSession, DefaultResourceLoader, getAgentDir, SessionManager } from "@earendil-works/pi-coding-agent";',
];
