// The shell of one call of a job tool. It lets that call run only what the host's rules and other plugins' gates allow.
import type { JobOptions, ShellSetup } from "../engine/protocol.ts";
import { otherThanProject } from "../hub/directory.ts";
import { hasOnlyUsualPrefix, isOnlyWrapped } from "../hub/typing.ts";
import type { Result } from "../session/results.ts";
import { messageOf, quoted } from "../text.ts";
import type { GateQuestion, Shell } from "../tools/shell.ts";
import type { ToolContext } from "./api.ts";
import { type Approved, NOT_SHOWN } from "./gates.ts";
import type { Session } from "./session.ts";
import { Command } from "./shell.ts";
import { askRules, type Native } from "./swap.ts";

const NO_SHELL_SYNTAX =
  "OpenCode's rules must read each typed line as shell syntax. Run such text with shell instead, from a file or a whole heredoc.";
const STOP_NOT_SHOWN =
  "Another plugin must check that stop, and has changed it or has not been shown it. If a stop by its id alone is refused too, ask the user.";

/** The host's errors for the person's rejection, with words and without. */
const BY_PERSON = ["Permission.CorrectedError", "Permission.DeclinedError"];

/** What other plugins' gates have let through. */
export interface Passed {
  /** The call may run only these commands. */
  approved?: Approved;
  /** The time limit in milliseconds, if a gate has set another than the model's. */
  changedTimeout?: number;
  /** The job whose command they were shown. */
  job?: string;
}

const causeOf = (error: unknown): string => messageOf(Object(error).error);
const isUnreadable = (error: unknown): boolean => causeOf(error).includes("cannot analyze command");

export class CallShell implements Shell {
  readonly isOurs = true;
  /** The error of the host's rules, if they have refused. The person's rejection ends the step only as that very error. */
  refusal: unknown;
  readonly #session: Session;
  readonly #native: Native;
  readonly #context: ToolContext;
  readonly #passed: Passed;
  readonly #workdir: unknown;

  constructor(session: Session, native: Native, context: ToolContext, passed: Passed, workdir: unknown) {
    this.#session = session;
    this.#native = native;
    this.#context = context;
    this.#passed = passed;
    this.#workdir = workdir;
  }

  /** The host reports the person's rejection and a plugin's with the same type, so only the error itself tells. */
  get isRefusedByOthers(): boolean {
    const errors = [this.refusal, Object(this.refusal).error];
    return Boolean(this.refusal) && errors.every((error) => !BY_PERSON.includes(Object(error)._tag));
  }

  setup(): ShellSetup | undefined {
    const setup = this.#session.shellSetup;
    // Each window of a shared server has an environment of its own, which hides nothing on purpose.
    return setup && !this.#session.hub.hasOtherPlugins ? { ...setup, env: undefined } : setup;
  }

  async objectionTo(question: GateQuestion): Promise<string> {
    // The rules judge each command of a text by itself, and a plugin's gate is shown one text for each call.
    if (question.kind === "context") return "";
    const { approved } = this.#passed;
    if (approved && !approved.has(question.command)) return question.kind === "stop" ? STOP_NOT_SHOWN : NOT_SHOWN;
    try {
      const [asked, left] = await this.#askRules(question);
      if (question.kind !== "gate" || left === asked) return "";
      const { typing } = question;
      const isHarmless = typing
        ? isOnlyWrapped(asked, left, typing.jobCommand)
        : await hasOnlyUsualPrefix(asked, left, (command) => this.#leftOf(command));
      return isHarmless ? "" : NOT_SHOWN;
    } catch (error) {
      const isTyped = question.kind === "gate" && question.typing !== null;
      if (isTyped && isUnreadable(error)) return `${causeOf(error)}. ${NO_SHELL_SYNTAX}`;
      this.refusal = error;
      return messageOf(error) || "It is not allowed.";
    }
  }

  /** What plugins make of a command that the rules allow. */
  async #leftOf(command: string, workdir?: string): Promise<string> {
    const allowed = await askRules(this.#native, command, this.#context, workdir);
    return allowed.command;
  }

  /** Returns the text that the rules have allowed, and what plugins have made of it. */
  async #askRules(question: GateQuestion): Promise<[string, string]> {
    const typing = question.kind === "gate" ? question.typing : null;
    const workdir = typing?.directory ? otherThanProject(typing.directory, this.#session.hub.directory) : undefined;
    const ask = async (text: string): Promise<[string, string]> => [text, await this.#leftOf(text, workdir)];
    try {
      return await ask(question.command);
    } catch (error) {
      if (!typing?.isForProgram || !isUnreadable(error)) throw error;
      // Such text is no command, so the rules get it as one word. Those that allow only some commands refuse it.
      return ask(quoted(question.command));
    }
  }

  async startJob(
    { command: asked, timeout }: { command: string; timeout?: number },
    options: JobOptions,
  ): Promise<Result> {
    const { approved, changedTimeout } = this.#passed;
    const command = approved ? approved.get(asked) : asked;
    if (command === undefined) throw new Error(`Nothing was started. ${NOT_SHOWN}`);
    const job = { ...options, after: await this.#session.order.conditionOf(this.#context.id, options.after) };
    const workdir = await this.#workdirOf(command, job);
    const limit = changedTimeout || (timeout && timeout * 1000);
    const started = new Command(this.#session, { job, written: asked, timeout: limit }, this);
    const { theirs, ours } = await started.run(this.#native, { command, ...(workdir && { workdir }) }, this.#context);
    return ours ?? { content: theirs.content, details: undefined };
  }

  /** A service has its own directory, and a restart that is given none has that of the job which it replaces. */
  async #workdirOf(command: string, job: JobOptions): Promise<string | null> {
    if (job.service?.declared) return null;
    if (typeof this.#workdir === "string" && this.#workdir) return this.#workdir;
    return job.restart ? this.#session.hub.request("directoryOf", { command, name: job.name ?? null }) : null;
  }
}
