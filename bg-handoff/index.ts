// The entry, since Pi lists an extension by the name of its folder. It takes the bundle if there is one: Pi's loader
// spends longer on the source's many files than on all else that bg-handoff does at a start.
import { existsSync, lstatSync, readdirSync, type Stats } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import * as agent from "@earendil-works/pi-coding-agent";
import * as tui from "@earendil-works/pi-tui";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const BUNDLE = `${ROOT}target/bundle/extension.cjs`;
const OF_PI: Record<string, object> = { "@earendil-works/pi-coding-agent": agent, "@earendil-works/pi-tui": tui };

/** In a checkout the source may be newer. In a package, files have the times of their unpacking. */
function hasCurrentBundle(): boolean {
  const stat = (path: string): Stats | undefined => lstatSync(path, { throwIfNoEntry: false });
  // The bundle finds the package from where it really is.
  const builtAt = stat(`${ROOT}target`)?.isDirectory() && stat(BUNDLE)?.mtimeMs;
  if (!builtAt || !existsSync(`${ROOT}target/release`)) return Boolean(builtAt);
  const sources = readdirSync(`${ROOT}extension`, { recursive: true });
  return sources.every((name) => (stat(`${ROOT}extension/${name}`)?.mtimeMs ?? 0) <= builtAt);
}

function loadBundle(): { default: agent.ExtensionFactory } {
  const load = createRequire(BUNDLE);
  // A reload must find a new build.
  delete load.cache[BUNDLE];
  return load(BUNDLE)((name: string) => OF_PI[name] ?? load(name));
}

export default async function bgHandoff(pi: agent.ExtensionAPI): Promise<void> {
  await (hasCurrentBundle() ? loadBundle() : await import("../extension/pi/index.ts")).default(pi);
}
