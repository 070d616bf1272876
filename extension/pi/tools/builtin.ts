// Pi's own `bash`, as a fallback and as the source of a command's script and environment.
import {
  type AgentToolUpdateCallback,
  type BashToolInput,
  type BashToolOptions,
  createBashToolDefinition,
  type ExtensionAPI,
  type ExtensionContext,
  type ExtensionToolContext,
  getShellConfig,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import type { Run, ShellSetup } from "../../engine/protocol.ts";
import { pairsOf } from "../../hub/environment.ts";
import type { Result } from "../../session/results.ts";

export interface Streams {
  signal?: AbortSignal | undefined;
  onUpdate?: AgentToolUpdateCallback | undefined;
}

/** Pi gives these only to the model's commands. */
export const SESSION_VARIABLES = ["PI_SESSION_ID", "PI_SESSION_FILE", "PI_PROVIDER", "PI_MODEL", "PI_REASONING_LEVEL"];
/** With those that Pi sets for itself. Some programs behave otherwise under them: Vitest leaves out its watch mode. */
export const AGENT_VARIABLES = [...SESSION_VARIABLES, "AI_AGENT", "PI_CODING_AGENT"];

export function withoutVariables(env: Run["env"], names: string[]): Run["env"] {
  return env.filter(([name]) => !names.includes(name));
}

export function shellOptions(pi: ExtensionAPI): BashToolOptions {
  const settings = pi.getSettings();
  // Pi expands `~` in the path.
  const shellPath = settings.shellPath && SettingsManager.inMemory(settings).getShellPath();
  return { commandPrefix: settings.shellCommandPrefix, shellPath };
}

export function shellSetup(pi: ExtensionAPI): ShellSetup {
  const { commandPrefix, shellPath } = shellOptions(pi);
  const prefix = commandPrefix ? `${commandPrefix}\n` : "";
  return { program: getShellConfig(shellPath).shell, prefix, env: pairsOf(process.env) };
}

export function runBuiltIn(
  input: BashToolInput,
  ctx: ExtensionContext,
  options: BashToolOptions,
  { signal, onUpdate }: Streams = {},
): Promise<Result> {
  const tool = createBashToolDefinition(ctx.cwd, options);
  return tool.execute("", input, signal, onUpdate, ctx as ExtensionToolContext);
}

/** The script and environment that Pi's tool would use, learnt by giving it a shell that runs nothing. */
export async function resolveAsPiDoes(
  input: BashToolInput,
  ctx: ExtensionContext,
  options: BashToolOptions,
): Promise<{ script: string; env: Run["env"] }> {
  const resolved = { script: "", env: [] as Run["env"] };
  const operations: BashToolOptions["operations"] = {
    exec: async (script, _cwd, { env }) => {
      resolved.script = script;
      resolved.env = pairsOf(env ?? {});
      return { exitCode: 0 };
    },
  };
  await runBuiltIn(input, ctx, { ...options, operations });
  return resolved;
}
