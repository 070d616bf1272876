// Changes the shell that the host starts for one call of its own tool.
import { AsyncLocalStorage } from "node:async_hooks";
import { basename } from "node:path";
import { builtBinary } from "../engine/binary.js";
import { socketPath } from "../hub/socket.ts";
import type { ShellCreation, ShellInput, ToolContext, ToolResult } from "./api.ts";

export type Native = (input: ShellInput, context: ToolContext) => Promise<ToolResult>;

/** The host parses their commands in another way, by the shell's name. */
const OTHER_LANGUAGES = /^(pwsh|powershell|cmd)/i;
const OWN_VARIABLES = /^BG_HANDOFF_(SOCKET|TICKET|SHELL)$/;
const HOST_LIMIT_MS = 120_000;
const RUNS_NOTHING = "true";

/** What to do to the shell of the call under way. The hook also fires for others' commands, and before any rule. */
const change = new AsyncLocalStorage<(creation: ShellCreation) => void>();
export const swapShell = (creation: ShellCreation): void => change.getStore()?.(creation);

/** Resolves if the host's rules allow that command, and runs nothing. */
export async function askRules(native: Native, command: string, context: ToolContext): Promise<void> {
  // Another plugin's hook must not put a real shell back.
  const disarm = (creation: ShellCreation): unknown =>
    Object.defineProperty(creation, "shell", { get: () => RUNS_NOTHING, set() {} });
  await change.run(disarm, () => native({ command }, context));
}

/** Puts `bg-handoff -c` in the place of one call's shell. */
export class Swap {
  readonly #binary = builtBinary();
  #creation: ShellCreation | undefined;
  #realShell = "";
  /** As the last plugin has left it. Empty until the hook has fired. */
  #shell = "";

  /** It doesn't if another plugin has put its own shell around ours: perhaps a sandbox, outside which nothing may run. */
  get holds(): boolean {
    return this.#shell === this.#binary;
  }

  /** What the host would have run. */
  get wanted(): { command: string; cwd: string; argv: string[]; env: [string, string][] } | undefined {
    if (!this.#creation || !this.holds) return undefined;
    const { command, cwd, env } = this.#creation;
    const isTheirs = (pair: [string, string | undefined]): pair is [string, string] =>
      pair[1] !== undefined && !OWN_VARIABLES.test(pair[0]);
    return { command, cwd, argv: [this.#realShell, "-c", command], env: Object.entries(env).filter(isTheirs) };
  }

  /** Where the swap doesn't hold, a command runs as the host's own, and a job not at all. */
  async call(
    native: Native,
    input: ShellInput,
    context: ToolContext,
    ticket: string,
    isJob: boolean,
  ): Promise<ToolResult> {
    const socket = await socketPath().catch(() => undefined);
    const swap = (creation: ShellCreation): void => {
      let { shell, timeout } = creation;
      if (socket && this.#binary && !OTHER_LANGUAGES.test(basename(shell))) {
        Object.assign(creation.env, { BG_HANDOFF_SOCKET: socket, BG_HANDOFF_TICKET: ticket, BG_HANDOFF_SHELL: shell });
        [this.#creation, this.#realShell, shell] = [creation, shell, this.#binary];
      }
      this.#shell = shell;
      // Other plugins' hooks may follow.
      Object.defineProperties(creation, {
        shell: {
          get: () => (isJob && !this.holds ? RUNS_NOTHING : this.#shell),
          set: (value) => (this.#shell = value),
        },
        timeout: {
          get: () => timeout || (this.holds || input.timeout === 0 ? 0 : HOST_LIMIT_MS),
          set: (value) => (timeout = value),
        },
      });
    };
    // The host's default limit would end a command at its handoff.
    const result = await change.run(swap, () => native({ ...input, timeout: input.timeout ?? 0 }, context));
    if (isJob && this.#shell && !this.holds)
      throw new Error("Nothing was started, since bg-handoff can't run jobs in this shell. Use shell.");
    return result;
  }
}
