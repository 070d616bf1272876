// Pi installs from git without dev dependencies and runs no script of ours but this one. A checkout that has them
// builds with `npm run build`, and a tarball gets its binary from `prebuild.js`.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

const isPacking = ["pack", "publish"].includes(process.env.npm_command ?? "");
const isWanted = !isPacking && !existsSync("node_modules/typescript");
if (isWanted && spawnSync("npm", ["run", "build"], { stdio: "inherit" }).status !== 0) {
  console.warn("bg-handoff: the engine was not built. Pi keeps its own bash until it is.");
}
