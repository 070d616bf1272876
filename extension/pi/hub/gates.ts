// Asks other extensions' gates about commands that reach no `bash` call, such as a typed line.
import { randomUUID } from "node:crypto";
import type { Question, Typing } from "../../engine/protocol.ts";
import { hasOnlyUsualPrefix, isAlike, isOnlyWrapped, withPartReplaced } from "../../hub/typing.ts";
import { ABORTED, type Hooks } from "./hooks.ts";
import { Origin } from "./origin.ts";
import type { Origins } from "./origins.ts";

const REWRITTEN = "Another extension rewrites that command, so run it with bash.";

type QuestionOf<Kind> = Extract<Question, { kind: Kind }>;

/**
 * The questions for one piece of work. Each is a call of its own, which ends before the next begins, since a gate may allow
 * only one at a time. The last lasts until `close`, so that what a gate sets up for it holds while the work is done.
 */
export class Gates {
  /** It fails if they are out of reach. */
  readonly #hooks: () => Hooks;
  readonly #origins: Origins;
  #open: Origin | undefined;
  /** The calls that stand for the output of a job which is yet to start, with the key of that output. */
  readonly #forStart: [string, Origin][] = [];
  #isOver = false;

  constructor(hooks: () => Hooks, origins: Origins) {
    this.#hooks = hooks;
    this.#origins = origins;
  }

  /** Why the gates keep that command from running, or an empty text. */
  async objectionTo(question: Exclude<Question, { kind: "redact" }>): Promise<string> {
    const objection = await this.#answer(question);
    if (objection) await this.end(objection);
    return objection;
  }

  /** Why that `bash` call is blocked, if it is. A gate may change `input`, and its output is that of the changed command. */
  async objectionToRun(input: { command: string }): Promise<string | undefined> {
    const reason = await this.ask(input);
    this.#standsFor(input.command);
    return reason;
  }

  /** The same for a call that has no output. */
  async ask(input: { command: string }): Promise<string | undefined> {
    await this.end();
    const id = randomUUID();
    const asked = input.command;
    const reason = await this.#hooks().begin("bash", input, id);
    if (reason) return reason;
    this.#open = new Origin(id, input, asked);
    if (!this.#isOver) return undefined;
    // A gate may ask the person, and so answer after Esc has ended the work.
    await this.end(ABORTED);
    return ABORTED;
  }

  /** `failure` is why the work was not done, if it wasn't. */
  close(failure?: string): Promise<void> {
    this.#isOver = true;
    return this.end(failure);
  }

  /** Ends the call that is open. `refusal` is why its command doesn't run, if it doesn't. */
  async end(refusal?: string): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    const passed = open && (await this.#hooks().end(open.id, refusal));
    if (passed) open.noteResult(passed);
  }

  /** Takes the id of a job that the gates were asked about, once that has started. */
  noteStart(job: string): void {
    for (const [key, origin] of this.#forStart) this.#origins.add({ job, key }, origin);
  }

  /** From now on, that output is the result of the call that is open. Its job is unknown if that is yet to start. */
  #standsFor(key: string, job?: string): void {
    if (!this.#open) return;
    if (job) this.#origins.add({ job, key }, this.#open);
    else this.#forStart.push([key, this.#open]);
  }

  #answer(question: Exclude<Question, { kind: "redact" }>): Promise<string> {
    if (question.kind === "context") return this.#objectionInContext(question);
    if (question.kind === "stop") return this.#objectionToStop(question.command);
    const { command, typing } = question;
    return typing ? this.#objectionToLine(command, typing) : this.#objectionToSetting(command);
  }

  /**
   * A typed line can't be changed. A gate may refuse it by putting another in its place, so only a wrapper is let pass that
   * is also around the job's command.
   */
  async #objectionToLine(command: string, { job, jobCommand }: Typing): Promise<string> {
    const input = { command };
    const reason = await this.ask(input);
    if (reason) return reason;
    if (!isOnlyWrapped(command, input.command, jobCommand)) return REWRITTEN;
    this.#standsFor(command, job);
    return "";
  }

  /** The same, where the wrapper must also be around a harmless command. */
  async #objectionToStop(command: string): Promise<string> {
    const input = { command };
    const reason = await this.ask(input);
    if (reason || input.command === command) return reason ?? "";
    const harmless = { command: "true" };
    await this.ask(harmless);
    const isHarmless = isOnlyWrapped(command, input.command, harmless.command);
    return isHarmless ? "" : "Another extension rewrites that command, so ask the user.";
  }

  /**
   * This line never runs, and only shows gates where and with which variables a command does. Those would hold outside any
   * wrapper, such as a sandbox, so a gate may only put statements before it.
   */
  async #objectionToSetting(line: string): Promise<string> {
    const input = { command: line };
    const reason = await this.ask(input);
    if (reason || input.command === line) return reason ?? "";
    const changeOf = async (command: string): Promise<string | undefined> => {
      const other = { command };
      const isBlocked = await this.ask(other);
      return isBlocked ? undefined : other.command;
    };
    return (await hasOnlyUsualPrefix(line, input.command, changeOf)) ? "" : REWRITTEN;
  }

  /** This command stands behind a context only for the gates. It may be typed into a job. */
  async #objectionInContext({ context, command, key, typing }: QuestionOf<"context">): Promise<string> {
    const whole = context + command;
    const input = { command: whole };
    const reason = await this.ask(input);
    if (reason) return reason;
    this.#standsFor(key, typing?.job);
    if (isOnlyWrapped(whole, input.command, typing?.jobCommand ?? "")) return "";
    // They have changed it. That passes only if they make the same of the command by itself.
    const alone = { command };
    const reasonAlone = await this.ask(alone);
    if (reasonAlone) return reasonAlone;
    return isAlike(withPartReplaced(input.command, context, ""), alone.command, command) ? "" : REWRITTEN;
  }
}
