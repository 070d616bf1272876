#!/usr/bin/env node
import { spawnSync } from "node:child_process";
import { findBinary } from "../extension/engine/binary.js";

try {
  const [binary, args] = [findBinary(), process.argv.slice(2)];
  // Where Node can be replaced, signals reach the command itself.
  process.execve?.(binary, [binary, ...args], process.env);
  const result = spawnSync(binary, args, { stdio: "inherit" });
  if (result.error) throw result.error;
  process.exitCode = result.status ?? 1;
} catch (error) {
  console.error(`bg-handoff: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}
