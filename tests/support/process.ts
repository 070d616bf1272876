import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";

export const DEADLINE_MS = 40_000;

/** Resolves to the first truthy value of `check`. At the deadline it fails, and prints what `describe` sees. */
export async function until(check, describe = () => "", deadlineMs = DEADLINE_MS) {
  const deadline = performance.now() + deadlineMs;
  for (let pause = 2; ; pause = Math.min(pause * 1.5, 50)) {
    const value = await check();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Timed out waiting for ${check}\n${describe()}`);
    await delay(pause);
  }
}

export function signal(pid, name) {
  assert.ok(Number.isInteger(pid) && pid > 1, `refusing to signal ${pid}`);
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}
