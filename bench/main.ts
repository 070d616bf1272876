// Prints the tables of docs/performance.md. Arguments pick sections by name. Linux only: it reads /proc.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir, totalmem } from "node:os";
import { join } from "node:path";

const FILES = ["requests", "commands", "logs", "scale", "services", "opencode"];
const PEER = "@aliou/pi-processes";

/** It is the tarball that users run. */
function unpackInto(folder: string): void {
  const said = execFileSync("npm", ["pack", "--loglevel=warn", "--pack-destination", folder], { encoding: "utf8" });
  execFileSync("tar", ["-xzf", String(said.trim().split("\n").at(-1))], { cwd: folder });
}

const scratch = mkdtempSync(join(tmpdir(), "bgh-"));
try {
  // The sections read this as they load.
  process.env.UNPACKED = join(scratch, "package");
  const sections = Object.assign({}, ...(await Promise.all(FILES.map((file) => import(`./${file}.ts`)))));
  const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections);
  const unknown = wanted.filter((name) => !(name in sections));
  if (unknown.length > 0) throw new Error(`No section ${unknown}. There are: ${Object.keys(sections).join(", ")}.`);
  unpackInto(scratch);

  const install = ["install", "--prefix", scratch, "--legacy-peer-deps", "--ignore-scripts", `${PEER}@0.12.0`];
  const peer = spawnSync("npm", install).status === 0 ? join(scratch, "node_modules", PEER) : undefined;
  console.log(`${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, Node ${process.version}`);
  if (!peer) console.log(`${PEER} could not be installed, and is skipped.`);
  console.log("\n| Work | bg-handoff | Beside |\n|---|---|---|");
  for (const name of wanted) await sections[name](peer);
} finally {
  rmSync(scratch, { recursive: true });
}
