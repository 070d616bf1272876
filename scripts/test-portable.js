// Runs the tests that bear on finding processes once more, with Linux refusing a subreaper, as macOS does.
import { spawnSync } from "node:child_process";
import { find } from "./programs.js";

const FILES = ["portable", "handoff", "lifetime", "faults"].map((name) => `tests/e2e/${name}.test.ts`);
const NAMES = /stop|kill|leftover|daemon|orphan|hand|same process|die|dead|quit|Esc|timeout|detach|socket/i;

if (process.platform === "linux" && !find("python3")) {
  console.log("The portable tests are skipped, since they need python3.");
} else if (process.platform === "linux") {
  const options = ["--test-concurrency=4", "--test-reporter=spec", `--test-name-pattern=${NAMES}`];
  const command = ["tests/support/refuse.py", "subreaper", process.execPath, "--test", ...options, ...FILES];
  const env = { ...process.env, BG_TEST_PORTABLE: "1" };
  process.exitCode = spawnSync("python3", command, { stdio: "inherit", env }).status ?? 1;
}
