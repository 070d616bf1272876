// Skipping just the tests that need a program which `npm test` could not install.
import assert from "node:assert/strict";
import { find, isNeededHere, PYTHON_PROGRAMS, SYSTEM_PROGRAMS } from "../../scripts/programs.js";

/** For a test's `skip`: why it can't run, or false. One that needs a program of Linux is skipped elsewhere. */
export function lacks(...programs) {
  for (const program of programs)
    assert.ok(program in SYSTEM_PROGRAMS || program in PYTHON_PROGRAMS, `scripts/programs.js lacks ${program}`);
  const missing = programs.filter((program) => !isNeededHere(program) || !find(program));
  assert.ok(!process.env.CI || !missing.some(isNeededHere), `Under CI, ${missing.join(", ")} must be installed.`);
  return missing.length > 0 && `needs ${missing.join(", ")}`;
}
