// Installs the programs that the tests need, and names any that it can't get. Under CI, a missing one is a failure.
import { spawnSync } from "node:child_process";
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { find, isNeededHere, PYTHON_PROGRAMS, SYSTEM_PROGRAMS, TOOLS } from "./programs.js";

const manager = ["apt-get", "dnf", "brew"].find(find);

/**
 * It asks nothing, and shows only errors.
 * @param {string[]} command
 * @returns {boolean} Whether it has succeeded.
 */
function run([program = "", ...args]) {
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  return spawnSync(program, args, { env, stdio: ["ignore", "ignore", "inherit"] }).status === 0;
}

/**
 * Homebrew installs as the user. The others need root, or a `sudo` that asks for no password.
 * @param {string[]} packages
 */
function installForSystem(packages) {
  if (!manager || packages.length === 0) return;
  const prefix = manager === "brew" || process.getuid?.() === 0 ? [] : ["sudo", "-n"];
  if (prefix.length > 0 && spawnSync("sudo", ["-n", "true"]).status !== 0) return;
  console.log(`Installing with ${manager}: ${packages.join(" ")}`);
  if (manager === "apt-get") run([...prefix, manager, "update"]);
  run([...prefix, manager, "install", ...(manager === "brew" ? [] : ["-y"]), ...packages]);
}

function installForPython() {
  const environment = join(TOOLS, "python");
  const requirements = Object.values(PYTHON_PROGRAMS);
  console.log(`Installing into ${environment}: ${requirements.join(" ")}`);
  // Debian has that module in a package of its own.
  const hasPip = spawnSync("python3", ["-c", "import ensurepip"]).status === 0;
  if (!hasPip && manager === "apt-get") installForSystem(["python3-venv"]);
  if (!run(["python3", "-m", "venv", "--clear", environment])) return;
  if (!run([join(environment, "bin/pip"), "install", "--disable-pip-version-check", ...requirements])) return;
  mkdirSync(join(TOOLS, "bin"), { recursive: true });
  for (const program of Object.keys(PYTHON_PROGRAMS)) {
    rmSync(join(TOOLS, "bin", program), { force: true });
    symlinkSync(join("../python/bin", program), join(TOOLS, "bin", program));
  }
}

/**
 * @param {object} programs
 * @returns {string[]}
 */
const missingOf = (programs) => Object.keys(programs).filter((program) => isNeededHere(program) && !find(program));

/**
 * An environment breaks when its checkout is moved or its Python is replaced.
 * @param {string} program
 * @returns {boolean}
 */
const works = (program) => spawnSync(join(TOOLS, "bin", program), ["--version"]).status === 0;

installForSystem(missingOf(SYSTEM_PROGRAMS).flatMap((name) => SYSTEM_PROGRAMS[name]?.packages[manager ?? ""] ?? []));
if (!Object.keys(PYTHON_PROGRAMS).every(works)) {
  rmSync(join(TOOLS, "bin"), { recursive: true, force: true });
  if (find("python3")) installForPython();
}

const missing = missingOf({ ...SYSTEM_PROGRAMS, ...PYTHON_PROGRAMS });
if (missing.length > 0) {
  const outcome = process.env.CI
    ? "Under CI no test may be skipped for that."
    : "The tests that need them are skipped.";
  console.error(`\nThese programs are missing, and could not be installed: ${missing.join(", ")}. ${outcome}\n`);
  if (process.env.CI) process.exitCode = 1;
}
