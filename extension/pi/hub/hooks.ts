// Other extensions' hooks and tools. All that bg-handoff uses of Pi without its being documented is in this file.
import type {
  ExtensionContext,
  ExtensionRunner,
  ToolCallEvent,
  ToolResultEvent,
  UserBashEvent,
  UserBashEventResult,
} from "@earendil-works/pi-coding-agent";
import * as pi from "@earendil-works/pi-coding-agent";
import { textOf } from "../../session/results.ts";
import { messageOf } from "../../text.ts";

/** What Pi's `bash` says of a command that has printed nothing. */
const NO_OUTPUT = "(no output)";
/** What it says of one that was cut short. */
export const ABORTED = "Command aborted";
const CALL_EVENTS = ["tool_execution_start", "tool_call"];
const REQUEST_EVENTS = ["context", "context_with_system", "before_provider_request"];

type Content = ToolResultEvent["content"];
type Input = Record<string, unknown>;
export type BashInput = { command: string };

export interface BashCall {
  id: string;
  input: BashInput;
}

/** A result's text, before and after the hooks. */
export interface Passed {
  command: string;
  text: string;
  left: string;
  exitCode: number;
}

interface Outcome {
  content: Content;
  isError: boolean;
}

interface OpenCall {
  toolName: string;
  input: Input;
  /** Its first result, as the hooks have left it. */
  outcome?: Outcome;
}

interface Loaded {
  path: string;
  handlers: Map<string, unknown[]>;
  commands: Map<string, unknown>;
  tools: Map<string, pi.RegisteredTool>;
}

const isOurs = ({ commands }: Loaded): boolean => commands.has("bg-handoff");
const isPis = ({ path }: Loaded): boolean => /^<?builtin:/.test(path);

type Runner = Pick<
  ExtensionRunner,
  "emit" | "emitToolCall" | "emitToolResult" | "emitUserBash" | "createToolContext"
> & {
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

const asContent = (text: string): Content => [{ type: "text", text }];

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
  /** The calls of `begin` that have not ended, by their id. */
  readonly #open = new Map<string, OpenCall>();

  private constructor(runner: Runner) {
    this.#runner = runner;
  }

  /** `undefined` if Pi has changed so that they can't be reached. */
  static of(ctx: ExtensionContext): Hooks | undefined {
    try {
      const runner = runnerOf(ctx);
      const methods = [runner?.emit, runner?.emitToolCall, runner?.emitToolResult, runner?.emitUserBash];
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

  /** An extension sees both the start of a call and its result, so it may know the call by its id. */
  get mayPairCalls(): boolean {
    const pairs = ({ handlers }: Loaded): boolean =>
      Boolean(handlers.get("tool_result")?.length) && CALL_EVENTS.some((event) => handlers.get(event)?.length);
    return this.#runner.extensions.some((extension) => !isPis(extension) && pairs(extension));
  }

  get gates(): boolean {
    return this.#has("tool_call");
  }

  /**
   * Begins a call that Pi doesn't make, with the events of one that it does. Returns why it is blocked, if it is, and then
   * it has ended. Any other needs its `end`. A gate may change `input`.
   */
  async begin(toolName: string, input: Input, toolCallId: string): Promise<string | undefined> {
    await this.#tellOthers({ type: "tool_execution_start", toolName, toolCallId, args: { ...input } });
    const event = { type: "tool_call", toolName, toolCallId, input } as ToolCallEvent;
    const verdict = await this.#runner
      .emitToolCall(event)
      .catch((error) => ({ block: true, reason: messageOf(error) }));
    if (!verdict?.block) {
      this.#open.set(toolCallId, { toolName, input });
      return undefined;
    }
    const reason = verdict.reason || "Tool execution was blocked";
    await this.#tellOfEnd(toolName, toolCallId, { content: asContent(reason), isError: true });
    return reason;
  }

  /**
   * Ends such a call, so that the hooks undo what they have set up for it. If it has had no result, it gets an empty
   * success, or an error with `refusal`, which is why it has failed. Returns that text and what is left of it.
   */
  async end(toolCallId: string, refusal?: string): Promise<Passed | undefined> {
    const call = this.#open.get(toolCallId);
    if (!call) return undefined;
    this.#open.delete(toolCallId);
    const { toolName, input, outcome } = call;
    if (outcome) {
      await this.#tellOfEnd(toolName, toolCallId, { ...outcome, isError: outcome.isError || Boolean(refusal) });
      return undefined;
    }
    const text = refusal || NO_OUTPUT;
    const isError = Boolean(refusal);
    const structuredContent = toolName === "bash" ? structuredOutput(refusal ?? "", Number(isError)) : undefined;
    const result = { toolName, toolCallId, input, content: asContent(text), structuredContent, isError };
    const content = await this.#left(result);
    await this.#tellOfEnd(toolName, toolCallId, { content, isError });
    return { command: String(input.command), text, left: textOf({ content }), exitCode: Number(isError) };
  }

  #tellOfEnd(toolName: string, toolCallId: string, { content, isError }: Outcome): Promise<void> {
    const result = { content, details: {} };
    return this.#tellOthers({ type: "tool_execution_end", toolName, toolCallId, result, isError });
  }

  async #tellOthers(event: pi.ToolExecutionStartEvent | pi.ToolExecutionEndEvent): Promise<void> {
    await this.#runnerFor(this.#runner.extensions.filter((extension) => !isOurs(extension))).emit(event);
  }

  /** What is left of that call's result. It is never an error, since some redactors skip those. */
  redact(toolName: string, input: Input, content: Content, toolCallId: string): Promise<Content> {
    const structuredContent = toolName === "bash" ? structuredOutput(textOf({ content }), 0) : undefined;
    return this.#left({ toolName, toolCallId, input, content, structuredContent, isError: false });
  }

  /** What is left of a command's output, which the hooks get with the fields and the last line of Pi's own result. */
  async redactOutput({ id, input }: BashCall, output: string, exitCode: number): Promise<string> {
    const status = exitStatus(exitCode);
    const content = await this.#left({
      toolName: "bash",
      toolCallId: id,
      input,
      content: asContent(exitCode === 0 ? output : `${output}\n\n${status}`),
      structuredContent: structuredOutput(output, exitCode),
      isError: exitCode !== 0,
    });
    const left = textOf({ content });
    return exitCode === 0 ? left : withoutLastLine(left, status);
  }

  async #left(result: Omit<ToolResultEvent, "type" | "details">): Promise<Content> {
    const event = { type: "tool_result", ...result } as ToolResultEvent;
    const content = (await this.#runner.emitToolResult(event))?.content ?? result.content;
    const call = this.#open.get(result.toolCallId);
    if (call) call.outcome ??= { content, isError: result.isError };
    return content;
  }

  /** As `pi.on`, but the handler runs before those of all other extensions, and can't return a result. */
  beforeTree(handler: (event: pi.SessionBeforeTreeEvent) => void): void {
    const handlers = this.#runner.extensions[0]?.handlers;
    handlers?.set("session_before_tree", [handler, ...(handlers.get("session_before_tree") ?? [])]);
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
    return this.#runnerFor(later).emitUserBash(event);
  }

  /** The runner as if only these were loaded. */
  #runnerFor(extensions: Loaded[]): Runner {
    return Object.create(this.#runner, { extensions: { value: extensions } });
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
