// Plain JavaScript, because the `bg-handoff` command runs it without Pi's TypeScript loader.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const packageRoot = fileURLToPath(new URL("../..", import.meta.url));
export const prebuiltPath = join(packageRoot, "prebuilt", `${process.platform}-${process.arch}`, "bg-handoff");
export const buildAdvice = `To build it, install Rust and run \`npm run build\` in ${packageRoot}.`;

/**
 * One built here, or else the one that came with the package.
 * @returns {string | undefined}
 */
export function builtBinary() {
  return [join(packageRoot, "target", "release", "bg-handoff"), prebuiltPath].find((path) => existsSync(path));
}

/**
 * The engine's path.
 * @returns {string}
 */
export function findBinary() {
  if (process.platform !== "linux" && process.platform !== "darwin") {
    throw new Error(`its engine runs on Linux and macOS only. Run Pi in WSL, or remove the extension.`);
  }
  const binary = builtBinary();
  if (!binary) throw new Error(`it has no engine for ${process.platform}-${process.arch}. ${buildAdvice}`);
  return binary;
}
