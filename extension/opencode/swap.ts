// Changes the shell that the host starts for one call of its own tool.
import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync, mkdirSync, mkdtempSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { builtBinary } from "../engine/binary.js";
import type { ShellSetup } from "../engine/protocol.ts";
import { pairsOf } from "../hub/environment.ts";
import { socketPath } from "../hub/socket.ts";
import type { ShellCreation, ShellInput, ToolContext, ToolResult } from "./api.ts";

export type Native = (input: ShellInput, context: ToolContext) => Promise<ToolResult>;
type Change = (creation: ShellCreation) => void;

/** The host starts these with other arguments. */
const OTHER_LANGUAGES = /^(pwsh|powershell|cmd)/i;
const OWN_VARIABLES = /^BG_HANDOFF_(SOCKET|TICKET|SHELL)$/;
const HOST_LIMIT_MS = 120_000;
const RUNS_NOTHING = "true";

/** What to do to the shell of the call under way. The hook also fires for others' commands, and before any rule. */
const pending = new AsyncLocalStorage<{ change?: Change }>();

export function swapShell(creation: ShellCreation): void {
  const store = pending.getStore();
  const change = store?.change;
  // A run that the host wakes at the command's end inherits this store, so a change serves one shell only.
  if (store) store.change = undefined;
  change?.(creation);
}

async function withChange(change: Change, call: () => Promise<ToolResult>): Promise<ToolResult> {
  const store: { change?: Change } = { change };
  try {
    return await pending.run(store, call);
  } finally {
    store.change = undefined;
  }
}

const links = new Map<string, string>();

/**
 * A link to our binary that has the shell's name, by which the host picks its parser of commands. The binary knows the
 * link's purpose by the name of its folder. `undefined` if no link can be made.
 */
function linkFor(shell: string, purpose: "shell" | "runs-nothing", socket: string | undefined): string | undefined {
  const binary = builtBinary();
  if (!socket || !binary || OTHER_LANGUAGES.test(basename(shell))) return undefined;
  const key = JSON.stringify([binary, purpose, basename(shell)]);
  const known = links.get(key);
  if (known && existsSync(known)) return known;
  try {
    const link = join(mkdtempSync(join(dirname(socket), "link-")), purpose, basename(shell));
    mkdirSync(dirname(link));
    symlinkSync(binary, link);
    links.set(key, link);
    return link;
  } catch {
    return undefined;
  }
}

/** What the host would have run. */
export interface Allowed {
  /** As plugins' hooks on the shell have left it. */
  command: string;
  shell: ShellSetup;
}

function setupOf(program: string, { env }: Pick<ShellCreation, "env">): ShellSetup {
  return { program, prefix: "", env: pairsOf(env) };
}

/** Runs nothing, and fails unless the host's rules allow that command. */
export async function askRules(
  native: Native,
  command: string,
  context: ToolContext,
  workdir?: string,
): Promise<Allowed> {
  const socket = await socketPath().catch(() => undefined);
  let created: Pick<ShellCreation, "command" | "env"> = { command, env: process.env };
  let shell = "";
  const disarm = (creation: ShellCreation): void => {
    created = creation;
    shell = creation.shell;
    const idle = linkFor(creation.shell, "runs-nothing", socket) ?? RUNS_NOTHING;
    // Another plugin's hook must not put a real shell back.
    Object.defineProperty(creation, "shell", { get: () => idle, set: (value) => (shell = value) });
  };
  await withChange(disarm, () => native({ command, ...(workdir && { workdir }) }, context));
  return { command: created.command, shell: setupOf(shell, created) };
}

/** Puts `bg-handoff -c` in the place of one call's shell. */
export class Swap {
  #creation: ShellCreation | undefined;
  #realShell = "";
  #link: string | undefined;
  /** As the last plugin has left it. Empty until the hook has fired. */
  #shell = "";

  /** It doesn't if another plugin has put its own shell around ours: perhaps a sandbox, outside which nothing may run. */
  get holds(): boolean {
    return this.#shell === this.#link;
  }

  get setup(): ShellSetup | undefined {
    return this.#creation && setupOf(this.#realShell, this.#creation);
  }

  /** What the host would have run. */
  get wanted(): { command: string; cwd: string; argv: string[]; env: [string, string][] } | undefined {
    if (!this.#creation || !this.holds) return undefined;
    const { command, cwd, env } = this.#creation;
    const theirs = pairsOf(env).filter(([name]) => !OWN_VARIABLES.test(name));
    return { command, cwd, argv: [this.#realShell, "-c", command], env: theirs };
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
      this.#link = linkFor(shell, "shell", socket);
      if (this.#link) {
        Object.assign(creation.env, { BG_HANDOFF_SOCKET: socket, BG_HANDOFF_TICKET: ticket, BG_HANDOFF_SHELL: shell });
        this.#creation = creation;
        this.#realShell = shell;
      }
      this.#shell = this.#link ?? shell;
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
    const result = await withChange(swap, () => native({ ...input, timeout: input.timeout ?? 0 }, context));
    if (isJob && this.#shell && !this.holds)
      throw new Error("Nothing was started, since bg-handoff can't run jobs in this shell. Use shell.");
    return result;
  }
}
