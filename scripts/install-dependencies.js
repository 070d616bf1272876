// Runs `npm ci` if the lock file has changed since the last install, so that every script works on a fresh clone.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";

/** @param {string} path */
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) {
  execFileSync("npm", ["ci", "--include=dev", "--loglevel=error"], { stdio: "inherit" });
}
