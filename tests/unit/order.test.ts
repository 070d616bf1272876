import assert from "node:assert/strict";
import { test } from "node:test";
import { predecessors } from "../../extension/tools/order.ts";
import { randomFrom } from "../support/random.ts";

test("commands wait for edits and our tools, and our tools for everything but the starts just before", () => {
  const roles = ["foreign", "edit", "command", "command", "start", "start", "command", "ours", "start"];
  const expected = {
    2: [1],
    3: [1],
    4: [0, 1, 2, 3],
    5: [0, 1, 2, 3],
    6: [1, 4, 5],
    7: [0, 1, 2, 3, 4, 5, 6],
    8: [0, 1, 2, 3, 4, 5, 6, 7],
  };
  for (const [at, earlier] of Object.entries(expected)) assert.deepEqual(predecessors(roles, Number(at)), earlier);
});

test("a call waits only for earlier ones, so no message can deadlock", () => {
  const below = randomFrom(1);
  for (let round = 0; round < 500; round++) {
    const roles = Array.from({ length: 8 }, () => ["edit", "command", "start", "ours", "foreign"][below(5)]);
    assert.ok(roles.every((_, at) => predecessors(roles, at).every((earlier) => earlier < at)));
  }
});
