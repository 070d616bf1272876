import type { World } from "../tests/support/world.ts";

export const PROMPT = "Run the tests and find out what is wrong.";

/** What the scripted model says to that. `run` makes a call of the host's shell tool. */
export const repliesFor = (run: (command: string) => object, lastWords = ""): unknown[] => [
  ["I'll run the tests.", run("npm test")],
  ["They go on in the background, so I'll read the code meanwhile.", run("cat price.js")],
  "That division drops part of a cent. I'll end my turn; the tests will wake me.",
  ({ fresh }: { fresh: string }): string => {
    const [, place] = /(price\.test\.js:\d+)/.exec(fresh) ?? [];
    return `The notice confirms it: the test at ${place} fails, and Math.floor should be Math.round.${lastWords}`;
  },
];

/** A tiny project whose tests take six seconds, and one of which fails. */
export function writeProject(world: World): void {
  const scripts = { test: "node --test --test-reporter=spec" };
  world.write("package.json", JSON.stringify({ name: "shop", type: "module", scripts }));
  world.write(".npmrc", "update-notifier=false\n");
  world.write("price.js", "export const discount = (cents, percent) => cents - Math.floor((cents * percent) / 100);\n");
  world.write(
    "price.test.js",
    `import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { discount } from "./price.js";

for (const [cents, percent, expected] of [[1000, 10, 900], [500, 0, 500], [200, 50, 100], [1999, 15, 1699], [80, 25, 60]]) {
  test(\`\${percent}% off \${cents}\`, async () => {
    await delay(1200);
    assert.equal(discount(cents, percent), expected);
  });
}
`,
  );
}
