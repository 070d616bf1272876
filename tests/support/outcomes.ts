// What a generated command line has done, in a form in which two runs of it compare equal.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { closeSync, constants, openSync, readdirSync, readFileSync, statSync } from "node:fs";
import { Socket } from "node:net";
import { constants as system } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";

/** Bash names a process that a signal has ended by its pid, and pads that. A trace has that of `wait` and `kill`. */
const PID = / *\d+ (?=Killed|Terminated|User defined|Done|Exit \d|Broken pipe| {20})|(?<=wait |TERM |KILL )\d+/g;

/** A line that takes longer is killed, and so differs from its other run. */
export const LINE_DEADLINE_SECONDS = 30;

const hash = (text) => createHash("sha1").update(text).digest("hex");

/** `output` is bytes or text. Where a line leaves the order open, only what is printed counts. */
export function comparable(output, { isOrdered }) {
  const text = (typeof output === "string" ? output : output.toString("latin1")).replace(PID, " PID ");
  const ordered = isOrdered ? text : [...text].sort().join("");
  return ordered.length > 2000 ? `${ordered.length} characters, ${hash(ordered)}: ${ordered.slice(-200)}` : ordered;
}

/** Each file with its mode and its content. */
export function filesIn(directory, line) {
  const paths = readdirSync(directory, { recursive: true }).sort();
  const describe = (path) => {
    const found = statSync(path);
    return `${found.mode.toString(8)} ${found.isFile() ? comparable(readFileSync(path), line) : ""}`;
  };
  return Object.fromEntries(paths.map((name) => [name, describe(join(directory, name))]));
}

/** Runs the line in the shell itself, with one pipe for all its output. `fifo` is the path of a named pipe. */
export async function runBare(shell, text, { cwd, env, fifo }) {
  const reader = openSync(fifo, constants.O_RDONLY | constants.O_NONBLOCK);
  const writer = openSync(fifo, constants.O_WRONLY);
  const child = spawn(shell, ["-c", text], { cwd, env, detached: true, stdio: ["ignore", writer, writer] });
  closeSync(writer);
  const printed = buffer(new Socket({ fd: reader, writable: false }));
  const deadline = setTimeout(() => child.pid > 1 && process.kill(-child.pid, "SIGKILL"), LINE_DEADLINE_SECONDS * 1000);
  const [output, [code, signal]] = await Promise.all([printed, once(child, "exit")]);
  clearTimeout(deadline);
  return { output, code: code ?? 128 + system.signals[signal] };
}
