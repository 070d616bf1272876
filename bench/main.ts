// Prints the table of docs/performance.md. Arguments pick sections by name. Linux only: it reads /proc.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir, totalmem } from "node:os";
import { join } from "node:path";
import * as commands from "./commands.ts";
import * as logs from "./logs.ts";
import * as opencode from "./opencode.ts";
import * as requests from "./requests.ts";
import * as scale from "./scale.ts";
import * as services from "./services.ts";

const sections = { ...requests, ...commands, ...logs, ...scale, ...services, ...opencode };
const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections);
const unknown = wanted.filter((name) => !(name in sections));
if (unknown.length > 0) throw new Error(`No section ${unknown}. There are: ${Object.keys(sections).join(", ")}.`);

const scratch = mkdtempSync(join(tmpdir(), "bgh-peer-"));
try {
  const install = [
    "install",
    "--prefix",
    scratch,
    "--legacy-peer-deps",
    "--ignore-scripts",
    "@aliou/pi-processes@0.12.0",
  ];
  const peer = spawnSync("npm", install).status === 0 ? join(scratch, "node_modules/@aliou/pi-processes") : undefined;
  console.log(`${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, Node ${process.version}`);
  if (!peer) console.log("@aliou/pi-processes could not be installed, and is skipped.");
  console.log("\n| Work | bg-handoff | Beside |\n|---|---|---|");
  for (const name of wanted) await sections[name](peer);
} finally {
  rmSync(scratch, { recursive: true });
}
