// Checks each binary in prebuilt/, and the size of the package that holds them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { PROTOCOL } from "../../extension/engine/constants.ts";
import { describeElf, describeMachO } from "./formats.ts";

const MAX_PACKAGE_BYTES = 20_000_000;
/** Only Apple Silicon demands a signature. For Arm, Rust links a static binary only at a fixed address. */
const WANTED: Record<string, RegExp> = {
  "linux-x64": /^linux-x64, static, position-independent$/,
  "linux-arm64": /^linux-arm64, static, /,
  "darwin-arm64": /^darwin-arm64, macOS 11\.0, signed$/,
  "darwin-x64": /^darwin-x64, macOS 11\.0, (un)?signed$/,
};

for (const system of readdirSync("prebuilt")) {
  const path = `prebuilt/${system}/bg-handoff`;
  const file = readFileSync(path);
  const description = system.startsWith("darwin") ? describeMachO(file) : describeElf(file);
  console.log(`${description}, ${(file.length / 1e6).toFixed(1)} MB`);
  assert.match(description, WANTED[system] ?? /^no such system$/);
  assert.ok(statSync(path).mode & 0o111, `${path} is not executable`);
  assert.ok(file.includes(PROTOCOL), `${path} was built from another version than the extension`);
}
const packed = JSON.parse(String(execFileSync("npm", ["pack", "--dry-run", "--json", "--ignore-scripts"])));
// A list until npm 11, and since then an object by name.
const [{ size }] = Object.values(packed) as [{ size: number }];
console.log(`The package has ${(size / 1e6).toFixed(1)} MB`);
assert.ok(size <= MAX_PACKAGE_BYTES, "the package is too large");
