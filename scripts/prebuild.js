// Builds the binary that the npm tarball carries. On Linux it is static, so it needs nothing of the builder's glibc.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { parseEnv } from "node:util";
import { prebuiltPath } from "../extension/engine/binary.js";

const isLinux = process.platform === "linux";
const linking = isLinux ? ["-C", "target-feature=+crt-static"] : [];
const hasOwnProfile = "CARGO_PROFILE_RELEASE_OPT_LEVEL" in process.env;
// Panic messages name source files, which would give away the builder's home folder.
const env = {
  ...(!hasOwnProfile && parseEnv(readFileSync("scripts/dist/settings.env", "utf8"))),
  CARGO_ENCODED_RUSTFLAGS: `--remap-path-prefix=${homedir()}=~`,
  ...process.env,
};
execFileSync("cargo", ["rustc", "--release", "--locked", "--target-dir", "target/prebuilt", "--", ...linking], {
  // `npm pack` prints the tarball's name on standard output.
  stdio: ["ignore", 2, 2],
  env,
});
mkdirSync(dirname(prebuiltPath), { recursive: true });
copyFileSync(join("target/prebuilt", process.env.CARGO_BUILD_TARGET ?? "", "release/bg-handoff"), prebuiltPath);
