// When the engine starts. Pi's start waits for it only if it may have something to say about that start.
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { type ExtensionContext, getAgentDir, type SessionStartEvent } from "@earendil-works/pi-coding-agent";
import { builtBinary } from "../../engine/binary.js";
import type { PiHub } from "./hub.ts";

/** Pi has drawn its screen by then. Whatever needs the engine sooner starts it. */
const LATE_START_MS = 50;

const MAX_CONFIG_BYTES = 1 << 20;

/** The profile picks the skill, for which Pi asks only as it starts. A file that isn't plain is the engine's to judge. */
function hasDefaultProfile(): boolean {
  const path = join(getAgentDir(), "pi-bg-handoff.json");
  try {
    const file = statSync(path, { throwIfNoEntry: false });
    if (!file) return true;
    if (!file.isFile() || file.size > MAX_CONFIG_BYTES) return false;
    const { profile = "bg-handoff" } = JSON.parse(new TextDecoder().decode(readFileSync(path)));
    return profile === "bg-handoff";
  } catch {
    return false;
  }
}

/** A new session with the default profile, where the engine has worked before, and no prompt is waiting. */
function isRoutine({ reason }: SessionStartEvent, ctx: ExtensionContext): boolean {
  return (
    reason === "startup" &&
    ctx.hasUI &&
    !ctx.sessionManager.getEntries().some((entry) => entry.type === "message" || entry.type === "custom") &&
    !Object.keys(process.env).some((name) => name.startsWith("PI_BG_")) &&
    hasDefaultProfile() &&
    existsSync(join(getAgentDir(), "bg-handoff", "passed")) &&
    builtBinary() !== undefined
  );
}

/** Call it first, since handlers run in the order of their registration. */
export function registerStartup(hub: PiHub): void {
  const { pi } = hub;
  let isLate = false;
  pi.on("session_start", async (event, ctx) => {
    hub.enter(event, ctx);
    isLate = isRoutine(event, ctx);
    if (!isLate) await hub.ready();
  });
  pi.on("resources_discover", async () => {
    hub.hasMetOthers = true;
    if (isLate) setTimeout(() => hub.ready(), LATE_START_MS).unref();
    else await hub.ready();
    return undefined;
  });
  const beReady = (): Promise<undefined> => hub.ready().then(() => undefined);
  pi.on("input", beReady);
  pi.on("before_agent_start", beReady);
  pi.on("user_bash", beReady);
}
