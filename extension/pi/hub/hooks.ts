// Other extensions' hooks and tools. All that bg-handoff uses of Pi without its being documented is in this file.
import { randomUUID } from "node:crypto";
import type {
  ExtensionContext,
  ExtensionRunner,
  ToolCallEvent,
  ToolResultEvent,
  UserBashEvent,
  UserBashEventResult,
} from "@earendil-works/pi-coding-agent";
import * as pi from "@earendil-works/pi-coding-agent";
import { hasOnlyUsualPrefix, isAlike, isOnlyWrapped, withPartReplaced } from "../../hub/typing.ts";
import { textOf } from "../../session/results.ts";
import { messageOf } from "../../text.ts";

const REWRITTEN = "Another extension rewrites that command, so run it with bash.";
const REQUEST_EVENTS = ["context", "context_with_system", "before_provider_request"];

type Content = ToolResultEvent["content"];
type Input = Record<string, unknown>;

interface Loaded {
  path: string;
  handlers: Map<string, unknown[]>;
  commands: Map<string, unknown>;
  tools: Map<string, pi.RegisteredTool>;
}

const isOurs = ({ commands }: Loaded): boolean => commands.has("bg-handoff");
const isPis = ({ path }: Loaded): boolean => /^<?builtin:/.test(path);

type Runner = Pick<ExtensionRunner, "emitToolCall" | "emitToolResult" | "emitUserBash" | "createToolContext"> & {
  extensions: Loaded[];
};

/** Pi hands out no runner, but each getter of a context asks its runner whether that is still active. */
function runnerOf(ctx: ExtensionContext): Runner | undefined {
  const prototype = pi.ExtensionRunner.prototype as unknown as { assertActive(this: Runner): void };
  const { assertActive } = prototype;
  let runner: Runner | undefined;
  prototype.assertActive = function () {
    runner = this;
  };
  try {
    return ctx.cwd ? runner : undefined;
  } finally {
    prototype.assertActive = assertActive;
  }
}

/** The last line of a result of Pi's `bash` for a command that has failed. */
export const exitStatus = (exitCode: number): string => `Command exited with code ${exitCode}`;

/** As Pi's `bash` gives it. A hook that misses it may skip the result, or throw and so leave it unmasked. */
function structuredOutput(output: string, exitCode: number): ToolResultEvent["structuredContent"] {
  return { output, truncated: false, exit_code: exitCode, wall_time_seconds: 0 };
}

/** A hook may have dropped that line, or put its own behind it. */
function withoutLastLine(text: string, line: string): string {
  const lines = text.split("\n");
  const at = lines.lastIndexOf(line);
  if (at < 0) return text;
  const start = lines[at - 1] === "" ? at - 1 : at;
  return lines.toSpliced(start, at - start + 1).join("\n");
}

export class Hooks {
  readonly #runner: Runner;

  private constructor(runner: Runner) {
    this.#runner = runner;
  }

  /** `undefined` if Pi has changed so that they can't be reached. */
  static of(ctx: ExtensionContext): Hooks | undefined {
    try {
      const runner = runnerOf(ctx);
      const methods = [runner?.emitToolCall, runner?.emitToolResult, runner?.emitUserBash];
      const isAsKnown = runner?.extensions.some(({ handlers }) => handlers.has("user_bash"));
      return runner && isAsKnown && methods.every((it) => typeof it === "function") ? new Hooks(runner) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Pi's own extensions have hooks that guard only their own tools. */
  #has(event: string): boolean {
    return this.#runner.extensions.some((extension) => !isPis(extension) && extension.handlers.get(event)?.length);
  }

  get redacts(): boolean {
    return this.#has("tool_result");
  }

  /** Such a hook may be a redactor. It can't be asked, since it would take our text for the conversation. */
  get editsRequests(): boolean {
    const others = this.#runner.extensions.filter((extension) => !isOurs(extension) && !isPis(extension));
    return others.some(({ handlers }) => REQUEST_EVENTS.some((event) => handlers.get(event)?.length));
  }

  /** Such a one may load its secrets only as a run begins. */
  get hasRedactorThatFollowsRuns(): boolean {
    const starts = ["before_agent_start", "agent_start", "turn_start"];
    return this.#runner.extensions.some(
      ({ handlers }) => handlers.get("tool_result")?.length && starts.some((event) => handlers.get(event)?.length),
    );
  }

  get gates(): boolean {
    return this.#has("tool_call");
  }

  /** Why that call is blocked, if it is. A gate may change `input`. */
  async gate(toolName: string, input: Input): Promise<string | undefined> {
    const event = { type: "tool_call", toolName, toolCallId: randomUUID(), input } as ToolCallEvent;
    const verdict = await this.#runner
      .emitToolCall(event)
      .catch((error) => ({ block: true, reason: messageOf(error) }));
    return verdict?.block ? verdict.reason || "Tool execution was blocked" : undefined;
  }

  /**
   * Why a command may not run that can't be changed, or an empty text. A gate may refuse it by putting another in its
   * place, so only a wrapper is let pass that is also around `wrapped`, or else around a harmless command.
   */
  async objectionTo(command: string, wrapped?: string): Promise<string> {
    const input = { command };
    const reason = await this.gate("bash", input);
    if (reason || input.command === command) return reason ?? "";
    const other = { command: wrapped ?? "true" };
    if (wrapped === undefined) await this.gate("bash", other);
    if (isOnlyWrapped(command, input.command, other.command)) return "";
    return wrapped === undefined ? "Another extension rewrites that command, so ask the user." : REWRITTEN;
  }

  /**
   * The same for a line that never runs, and only shows gates where and with which variables a command does. Those would
   * hold outside any wrapper, such as a sandbox, so a gate may only put statements before it.
   */
  async objectionToSetting(line: string): Promise<string> {
    const input = { command: line };
    const reason = await this.gate("bash", input);
    if (reason || input.command === line) return reason ?? "";
    const changeOf = async (command: string): Promise<string | undefined> => {
      const other = { command };
      const isBlocked = await this.gate("bash", other);
      return isBlocked ? undefined : other.command;
    };
    return (await hasOnlyUsualPrefix(line, input.command, changeOf)) ? "" : REWRITTEN;
  }

  /** The same for a command that stands behind a context only for the gates. It may be typed into a job. */
  async objectionInContext(context: string, command: string, jobCommand: string | null): Promise<string> {
    const whole = context + command;
    const input = { command: whole };
    const reason = await this.gate("bash", input);
    if (reason || isOnlyWrapped(whole, input.command, jobCommand ?? "")) return reason ?? "";
    // They have changed it. That passes only if they make the same of the command by itself.
    const alone = { command };
    const reasonAlone = await this.gate("bash", alone);
    if (reasonAlone) return reasonAlone;
    return isAlike(withPartReplaced(input.command, context, ""), alone.command, command) ? "" : REWRITTEN;
  }

  /** What is left of that call's result. It is never an error, since some redactors skip those. */
  redact(toolName: string, input: Input, content: Content): Promise<Content> {
    const structuredContent = toolName === "bash" ? structuredOutput(textOf({ content }), 0) : undefined;
    return this.#left({ toolName, toolCallId: randomUUID(), input, content, structuredContent, isError: false });
  }

  /** What is left of a command's output, which the hooks get with the fields and the last line of Pi's own result. */
  async redactOutput(command: string, output: string, exitCode: number, call?: string): Promise<string> {
    const status = exitStatus(exitCode);
    const content = await this.#left({
      toolName: "bash",
      toolCallId: call ?? randomUUID(),
      input: { command },
      content: [{ type: "text", text: exitCode === 0 ? output : `${output}\n\n${status}` }],
      structuredContent: structuredOutput(output, exitCode),
      isError: exitCode !== 0,
    });
    const left = textOf({ content });
    return exitCode === 0 ? left : withoutLastLine(left, status);
  }

  async #left(result: Omit<ToolResultEvent, "type" | "details">): Promise<Content> {
    const event = { type: "tool_result", ...result } as ToolResultEvent;
    return (await this.#runner.emitToolResult(event))?.content ?? result.content;
  }

  /** A `bash` that another extension has registered after ours. Pi passes it over, since ours is loaded first. */
  laterBash(): pi.ToolDefinition | undefined {
    return this.#runner.extensions.flatMap(({ tools }) => tools.get("bash") ?? [])[1]?.definition;
  }

  /** How Pi would call that tool. */
  executeOf(tool: pi.ToolDefinition): Execute {
    return (id, input, signal, onUpdate) =>
      tool.execute(id, input, signal, onUpdate, this.#runner.createToolContext(id, signal));
  }

  /** The answer to a `!command` of the extensions that Pi would ask after this one. */
  userBash(event: UserBashEvent): Promise<UserBashEventResult | undefined> {
    const { extensions } = this.#runner;
    const later = extensions.slice(extensions.findLastIndex(isOurs) + 1);
    return (Object.create(this.#runner, { extensions: { value: later } }) as Runner).emitUserBash(event);
  }
}

type Tool = Parameters<NonNullable<pi.ToolDefinition["prepareLoadout"]>>[0]["registered"][number];
export type Execute = Tool["execute"];
const WRAPPED = new WeakMap<Tool, Execute>();

/** Changes another extension's tool where it stands in Pi's loadout, once. Returns how it ran before. */
export function wrapTool(tool: Tool, changes: () => Partial<Tool>): Execute {
  const execute = WRAPPED.get(tool) ?? tool.execute.bind(tool);
  if (!WRAPPED.has(tool)) Object.assign(tool, changes());
  WRAPPED.set(tool, execute);
  return execute;
}
