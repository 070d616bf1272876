// Pi installs from git without dev dependencies and runs no script of ours but this one. A checkout that has them
// builds with `npm run build`.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

if (!existsSync("node_modules/typescript") && spawnSync("npm", ["run", "build"], { stdio: "inherit" }).status !== 0) {
  console.warn("bg-handoff: the engine was not built. Pi keeps its own bash until it is.");
}
