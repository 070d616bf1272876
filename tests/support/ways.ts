// Every tool and every request of the engine, for the tests that run them all beside a gate and a redactor.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { KEY, TOKEN } from "./guards.ts";
import { ROOT } from "./world.ts";

/** A pager wraps the token in the first line, and the key is taller than its screen. */
export const PAGED = `${"x".repeat(107)} ${TOKEN} ends the line\n${KEY}\nthe last line\n`;

/** Fails, with the text around it, where any part of the token or the key is found. */
export function assertNoSecretIn(text) {
  const at = text.search(/s3cret|456789abcd|MIIsecret/);
  assert.ok(at < 0, `A secret is in: ${text.slice(Math.max(0, at - 400), at + 200)}`);
}

/** The requests that can neither start anything for the model nor bring it any text, each with the reason. */
const HARMLESS = {
  awaitOutput: "It answers yes or no.",
  awaitReactions: "It has no answer.",
  cancel: "It answers yes or no.",
  configure: "It answers the person with the settings.",
  detach: "It has no answer.",
  down: "Only the person asks and reads it.",
  edit: "It answers yes or no.",
  find: "Its answer is only drawn.",
  hello: "It answers with the settings, and with warnings for the person.",
  hurry: "It answers with a number.",
  lookup: "It answers with an id.",
  mark: "It has no answer.",
  remove: "It answers with a number.",
  respond: "It answers yes or no.",
  save: "Only the person asks and reads it.",
  services: "It completes what the person types.",
  shutdown: "It has no answer.",
  survey: "Its answer is only drawn.",
  type: "It passes on the person's keys.",
  view: "Its answer is only drawn.",
};

/**
 * Fails unless the test has called every tool that the model was offered, and has caused every request but the harmless
 * ones and those `elsewhere`, each with the reason why this host doesn't make it. The world needs PI_BG_HANDOFF_DEBUG.
 */
export function assertEveryWayWasTaken(world, elsewhere) {
  const bodies = world.model.requests.map((request) => request.body);
  const offered = bodies.flatMap((body) => body.tools ?? []).map((tool) => tool.function.name);
  const calls = bodies.flatMap((body) => body.messages).flatMap((message) => message.tool_calls ?? []);
  const called = new Set(calls.map((call) => call.function.name));
  const ours = [...new Set(offered)].filter((name) => /^(bg|job|fusion)(_|$)|^(bash|shell)$/.test(name));
  assert.deepEqual(
    ours.filter((name) => !called.has(name)),
    [],
    "These tools are not tried beside the guards.",
  );

  const protocol = readFileSync(join(ROOT, "extension/engine/protocol.ts"), "utf8");
  const requests = [...protocol.slice(protocol.indexOf("interface Answers")).matchAll(/^ {2}(\w+):/gm)].map(
    ([, name]) => name,
  );
  const trace = readFileSync(join(world.store, "trace.log"), "utf8");
  const isListed = (name) => name in HARMLESS || name in elsewhere;
  const untried = requests.filter((name) => !isListed(name) && !trace.includes(`: "${name}"`));
  assert.deepEqual(untried, [], "These requests are neither tried beside the guards nor listed with a reason.");
  assert.deepEqual(
    Object.keys({ ...HARMLESS, ...elsewhere }).filter((name) => !requests.includes(name)),
    [],
  );
}
