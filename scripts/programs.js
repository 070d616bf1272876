// The programs that the tests need besides npm's packages, and where each comes from.
import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

/** Holds what is installed into the checkout. */
export const TOOLS = fileURLToPath(new URL("../target/tools", import.meta.url));
/** The tests' path. */
export const SEARCH_PATH = [join(TOOLS, "bin"), process.env.PATH].join(delimiter);

/**
 * For each program, its package for each package manager. `only` names the one system on which it is needed.
 * @type {Record<string, { only?: string, packages: Record<string, string> }>}
 */
export const SYSTEM_PROGRAMS = {
  dash: { packages: { "apt-get": "dash", dnf: "dash", brew: "dash" } },
  git: { packages: { "apt-get": "git", dnf: "git", brew: "git" } },
  less: { packages: { "apt-get": "less", dnf: "less", brew: "less" } },
  prlimit: { only: "linux", packages: { "apt-get": "util-linux", dnf: "util-linux" } },
  ps: { packages: { "apt-get": "procps", dnf: "procps-ng" } },
  python3: { packages: { "apt-get": "python3", dnf: "python3", brew: "python" } },
  readelf: { only: "linux", packages: { "apt-get": "binutils", dnf: "binutils" } },
  tmux: { packages: { "apt-get": "tmux", dnf: "tmux", brew: "tmux" } },
  vim: { packages: { "apt-get": "vim", dnf: "vim-enhanced", brew: "vim" } },
  zsh: { packages: { "apt-get": "zsh", dnf: "zsh", brew: "zsh" } },
};

/**
 * For each program, what pip installs. These always come from the checkout, so that every machine has the same version.
 * @type {Record<string, string>}
 */
export const PYTHON_PROGRAMS = { pytest: "pytest==9.2.0", dotenv: "python-dotenv[cli]==1.2.5" };

/**
 * @param {string} program
 * @returns {string | undefined} Its path.
 */
export function find(program) {
  const folders = program in PYTHON_PROGRAMS ? [join(TOOLS, "bin")] : SEARCH_PATH.split(delimiter);
  return folders.map((folder) => join(folder, program)).find(isExecutable);
}

/**
 * @param {string} program
 * @returns {boolean}
 */
export function isNeededHere(program) {
  return (SYSTEM_PROGRAMS[program]?.only ?? process.platform) === process.platform;
}

/**
 * @param {string} path
 * @returns {boolean}
 */
function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
