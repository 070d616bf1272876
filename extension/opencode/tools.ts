// The tools that the model gets: `shell` with `wait`, and the job tools.
import type { Settings } from "../engine/protocol.ts";
import { type Result, startedJobOf, summaryOf, textOf } from "../session/results.ts";
import { checked, ensureUnchanged } from "../tools/arguments.ts";
import { PROFILES, type Tool } from "../tools/profiles.ts";
import { WAIT_ARGUMENT } from "../tools/shell.ts";
import type { Request, ShellInput, ToolContext, ToolEditor, ToolEvent, ToolResult } from "./api.ts";
import { CallShell, type Passed } from "./call-shell.ts";
import { HIDDEN_COMMAND, parametersOf, readingOfAnothersJob, type Showing, showingOf } from "./gates.ts";
import type { Surroundings } from "./hub.ts";
import { partsOf } from "./parts.ts";
import { Refusals } from "./refusals.ts";
import type { Session } from "./session.ts";
import type { Sessions } from "./sessions.ts";
import { Command } from "./shell.ts";
import { askRules, type Native } from "./swap.ts";

type Arguments = Record<string, unknown>;

interface Pending {
  event: ToolEvent;
  tool: Tool;
  args: Arguments;
  /** Present if the call runs as `shell`. */
  showing?: Showing;
}

/** A hook may go by the exit code, as the host's own results have one. */
async function exitOf(job: string | undefined, { hub }: Session): Promise<number> {
  const facts = job ? await hub.request("jobForHooks", { job, offset: null }).catch(() => undefined) : undefined;
  return facts?.exitCode ?? 0;
}

/** `job` is the one that the call was about, unless it has started one. */
async function shown(
  result: Result,
  session: Session,
  { hasOtherPlugins }: Surroundings,
  job?: string,
): Promise<ToolResult> {
  const output = textOf(result);
  const parts = hasOtherPlugins ? partsOf(result) : [output];
  const outcome = {
    status: "completed",
    truncated: false,
    ...(hasOtherPlugins && { exit: await exitOf(startedJobOf(result) ?? job, session) }),
  };
  return {
    output: { output, ...outcome },
    content: parts.map((text) => ({ type: "text", text })),
    metadata: { ...outcome, summary: summaryOf(result) ?? "" },
  };
}

export class Tools {
  readonly refusals: Refusals;
  readonly #sessions: Sessions;
  readonly #around: Surroundings;
  readonly #tools: Tool[];
  readonly #takesWait: boolean;
  /** The job tools' calls under way, some of which run as `shell`. */
  readonly #calls = new Map<string, Pending>();
  /** The command of each call of `shell` under way, before later plugins could change it. */
  readonly #written = new Map<string, string>();
  #native: Native | undefined;

  constructor(sessions: Sessions, around: Surroundings, { profile }: Settings, hasWaits: boolean) {
    [this.#sessions, this.#around] = [sessions, around];
    this.refusals = new Refusals(around.plugin);
    this.#tools = PROFILES[profile].tools.filter((tool) => (hasWaits || !tool.isWait) && tool.defaultActive !== false);
    this.#takesWait = PROFILES[profile].bashTakesWait === true;
  }

  equip({ hub, order }: Session): void {
    const usable = (): Tool[] =>
      this.#tools.filter((tool) => (!tool.isWait || hub.settings.wait) && !this.#isWithheld(tool));
    hub.vocabulary = () => Object.assign({ shell: "shell" }, ...usable().map((tool) => tool.roles));
    order.roleOf = (name) => {
      const tool = this.#tools.find((other) => other.name === name);
      return tool && (tool.isStart ? "start" : "ours");
    };
  }

  register(editor: ToolEditor): void {
    this.#native = undefined;
    editor.update("shell", (shell) => {
      const native: Native = shell.execute;
      this.#native = native;
      // It is an optional flag, as `background` is. So the host's own arguments stay the host's.
      const { description } = WAIT_ARGUMENT;
      if (this.#takesWait)
        shell.input = shell.input.mapFields((own) => ({ ...own, wait: own.background?.annotate({ description }) }));
      shell.execute = (input, context) => this.#shell(native, input, context);
    });
    for (const tool of this.#native ? this.#tools : []) {
      editor.add({
        name: tool.name,
        description: tool.description.replace(/\bPi\b/, "OpenCode"),
        input: parametersOf(tool),
        // So an agent that may not use the shell gets none of them.
        options: { codemode: false, permission: "shell" },
        execute: async (args, context) => {
          const { content, metadata } = await this.#act(tool, this.#calls.get(context.id)?.args ?? args, context);
          return { content, metadata };
        },
      });
    }
  }

  /** It would run a command that a gate of `shell` has not seen. */
  #isWithheld({ roles }: Tool): boolean {
    return this.#around.hasEarlierPlugin && Boolean(roles?.run ?? roles?.input);
  }

  /** The host makes its list of tools, and its shell's description, anew for each request. */
  async offer({ tools }: Request, session: Session): Promise<void> {
    const [{ shell }, withheld] = [tools, this.#tools.filter((tool) => this.#isWithheld(tool)).map(({ name }) => name)];
    if (!shell) return;
    for (const name of withheld) delete tools[name];
    if (withheld.length > 0)
      session.hub.warn(
        `bg-handoff leaves out ${withheld.join(" and ")}, which a plugin that is loaded before it could not check. List bg-handoff first to have all its tools.`,
      );
    shell.description = [shell.description, await session.guidance.text()].filter(Boolean).join("\n");
  }

  /**
   * Checks a job tool's arguments. Beside other plugins, a job tool runs as `shell` with the command that it stands for,
   * since gates and redactors know that name and their hooks can be reached in no other way.
   */
  async prepare(event: ToolEvent, session: Session): Promise<void> {
    const [tool, input] = [this.#tools.find(({ name }) => name === event.tool), Object(event.input) as Arguments];
    if (event.tool === "shell" && typeof input.command === "string") {
      // An earlier plugin may have put a secret into it already.
      const written = this.#around.hasEarlierPlugin ? session.writtenIn(event.id, "command") : input.command;
      this.#written.set(event.id, written ?? HIDDEN_COMMAND);
      session.ifRefused(event.id, () => this.forget(event.id));
    }
    if (!tool) return;
    if (this.#isWithheld(tool)) throw new Error(`${tool.name} is not available here, so use shell.`);
    ensureUnchanged(input, (name) => session.writtenIn(event.id, name));
    const args = checked(parametersOf(tool), tool.repair?.({ ...input }) ?? input);
    const showing = this.#around.hasOtherPlugins ? await showingOf(tool, args, event.id, session) : undefined;
    this.#calls.set(event.id, { tool, args, showing, event });
    session.ifRefused(event.id, () => this.forget(event.id));
    event.input = args;
    if (!showing) return;
    event.tool = "shell";
    const { command, workdir, timeout, isUnwritten } = showing;
    if (isUnwritten) this.refusals.expect(event.sessionID, event.id, command);
    event.input = { command, ...(workdir && { workdir }), ...(timeout && { timeout }) };
  }

  forget(call: string): void {
    this.#calls.delete(call);
    this.#written.delete(call);
  }

  async #shell(native: Native, { wait, ...input }: ShellInput, context: ToolContext): Promise<ToolResult> {
    const pending = this.#calls.get(context.id);
    if (pending) {
      const { tool, args, showing, event } = pending;
      // A gate may have changed the command, the directory and the time limit.
      const changedTimeout = input.timeout === showing?.timeout ? undefined : input.timeout;
      const passed = { approved: showing?.approved(input.command, input.workdir), changedTimeout, job: showing?.job };
      const result = await this.#act(tool, { ...args, workdir: input.workdir }, context, passed);
      // The host gives the redactors the very object that the gates have left.
      if (showing?.forRedactors) Object(event.input).command = await showing.forRedactors();
      return result;
    }
    const session = await this.#sessions.of(context.sessionID);
    if (!session || session.hub.settings.mode === "off") return native(input, context);
    await session.order.turnOf(context.id, context.signal);
    session.order.ensureMayAct(context.id);
    if (input.background || input.command.includes("\0")) return native(input, context);
    const command = new Command(session, { wait, timeout: input.timeout, written: this.#written.get(context.id) });
    const { theirs, ours } = await command.run(native, input, context);
    return ours ? shown(session.issue(context.id, ours), session, this.#around) : theirs;
  }

  async #act(tool: Tool, args: Arguments, context: ToolContext, passed: Passed = {}): Promise<ToolResult> {
    const { id, signal } = context;
    const session = await this.#sessions.of(context.sessionID);
    const native = this.#native;
    if (!session || !native) throw new Error("bg-handoff is off, so use shell.");
    const { hub, waits, order } = session;
    session.beginsToAct(id);
    await order.turnOf(id, signal);
    const reading = await readingOfAnothersJob(tool, args, hub);
    if (reading) {
      const allowed = await askRules(native, reading, context);
      session.shellSetup = allowed.shell;
    }
    // An earlier plugin's gate is shown nothing of a job tool's call.
    const approved = this.#around.hasEarlierPlugin ? new Map() : passed.approved;
    const shell = new CallShell(session, native, context, { ...passed, approved }, args.workdir);
    try {
      const result = await tool.act({ hub, shell, waits, order, id, signal }, args as never);
      return shown(session.issue(id, result), session, this.#around, passed.job);
    } catch (error) {
      throw shell.refusal ?? error;
    } finally {
      if (!shell.isRefusedByOthers) this.refusals.forget(context.sessionID, id);
    }
  }
}
