// The tools that the model gets: `shell` with `wait`, and the job tools.
import type { Settings } from "../engine/protocol.ts";
import { type Result, summaryOf, textOf } from "../session/results.ts";
import { messageOf } from "../text.ts";
import { checked } from "../tools/arguments.ts";
import { PROFILES, type Tool } from "../tools/profiles.ts";
import { type Shell, WAIT_ARGUMENT } from "../tools/shell.ts";
import type { Request, ShellInput, ToolContext, ToolEditor, ToolEvent, ToolResult } from "./api.ts";
import type { Surroundings } from "./hub.ts";
import type { Session } from "./session.ts";
import type { Sessions } from "./sessions.ts";
import { Command } from "./shell.ts";
import { askRules, type Native } from "./swap.ts";

type Arguments = Record<string, unknown>;

function shown(result: Result): ToolResult {
  const text = textOf(result);
  const metadata = { status: "completed", truncated: false, summary: summaryOf(result) ?? "" };
  return {
    output: { output: text, truncated: false, status: "completed" },
    content: [{ type: "text", text }],
    metadata,
  };
}

export class Tools {
  readonly #sessions: Sessions;
  readonly #around: Surroundings;
  readonly #tools: Tool[];
  readonly #takesWait: boolean;
  /** The job tools' calls under way, some of which run as `shell`. */
  readonly #calls = new Map<string, { tool: Tool; args: Arguments }>();
  #native: Native | undefined;

  constructor(sessions: Sessions, around: Surroundings, { profile }: Settings, hasWaits: boolean) {
    [this.#sessions, this.#around] = [sessions, around];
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
        input: tool.parameters,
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
   * Checks a job tool's arguments. Beside other plugins, a job tool runs as `shell` with
   * its job's command, since gates and redactors know that name and their hooks can be reached in no other way.
   */
  async prepare(event: ToolEvent, { hub }: Session): Promise<void> {
    const [tool, input] = [this.#tools.find(({ name }) => name === event.tool), Object(event.input) as Arguments];
    if (!tool) return;
    if (this.#isWithheld(tool)) throw new Error(`${tool.name} is not available here, so use shell.`);
    const args = checked(tool.parameters, tool.repair?.({ ...input }) ?? input);
    this.#calls.set(event.id, { tool, args });
    event.input = args;
    if (!this.#around.hasOtherPlugins) return;
    const asked = args.taskId ?? args.id;
    const job = typeof asked === "string" ? await hub.lookup(asked).catch(() => undefined) : undefined;
    const typed = tool.roles?.input && args.text ? ` <<'TYPED'\n${args.text}\nTYPED` : "";
    [event.tool, event.input] = ["shell", { command: `${args.command ?? job?.command ?? "jobs"}${typed}` }];
  }

  forget(call: string): void {
    this.#calls.delete(call);
  }

  async #shell(native: Native, { wait, ...input }: ShellInput, context: ToolContext): Promise<ToolResult> {
    const { tool, args } = this.#calls.get(context.id) ?? {};
    if (tool)
      return this.#act(tool, { ...args, ...(args?.command !== undefined && { command: input.command }) }, context);
    const session = await this.#sessions.of(context.sessionID);
    if (!session || session.hub.settings.mode === "off") return native(input, context);
    await session.order.turnOf(context.id, context.signal);
    session.order.ensureMayAct(context.id);
    if (input.background || input.command.includes("\0")) return native(input, context);
    const { theirs, ours } = await new Command(session, { wait, timeout: input.timeout }).run(native, input, context);
    return ours ? shown(session.issue(context.id, ours)) : theirs;
  }

  async #act(tool: Tool, args: Arguments, context: ToolContext): Promise<ToolResult> {
    const [session, native, { id, signal }] = [await this.#sessions.of(context.sessionID), this.#native, context];
    if (!session || !native) throw new Error("bg-handoff is off, so use shell.");
    const { hub, waits, order } = session;
    await order.turnOf(id, signal);
    /** The person's rejection ends the step only as the host's own error. */
    let refusal: unknown;
    hub.gate = (command) =>
      askRules(native, command, context).then(
        () => "",
        (error) => {
          refusal = error;
          return messageOf(error) || "It is not allowed.";
        },
      );
    const shell: Shell = {
      isOurs: true,
      async startJob({ command, timeout }, options) {
        const job = { ...options, after: await order.conditionOf(id, options.after) };
        const started = new Command(session, { job, timeout: timeout && timeout * 1000 });
        const { theirs, ours } = await started.run(native, { command }, context);
        return ours ?? { content: theirs.content, details: undefined };
      },
    };
    try {
      return shown(session.issue(id, await tool.act({ hub, shell, waits, order, id, signal }, args as never)));
    } catch (error) {
      throw refusal ?? error;
    }
  }
}
