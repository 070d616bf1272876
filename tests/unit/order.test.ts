import assert from "node:assert/strict";
import { test } from "node:test";
import { Batch, predecessors } from "../../extension/tools/order.ts";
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

test("no message can deadlock, whether its calls run at once or one by one", async () => {
  const below = randomFrom(1);
  for (let round = 0; round < 500; round++) {
    const name = () => ["edit", "command", "start", "ours", "foreign"][below(5)];
    const calls = Array.from({ length: 8 }, (_, at) => ({
      id: `${at}`,
      name: name(),
      arguments: { name: `${below(4)}` },
    }));
    const [batch, finished] = [new Batch(calls, (role) => role), []];
    const act = async ({ id, name }) => {
      await batch.turnOf(id);
      const launch = () => below(3) && batch.launch(id, `j${id}`);
      if (name === "start") await batch.bind(id, `${below(4)}`).then(launch, () => {});
      finished.push(id);
      batch.finish(id);
    };
    if (round % 2) for (const call of calls.toReversed()) void act(call);
    else void calls.reduce((earlier, call) => earlier.then(() => act(call)), Promise.resolve());
    await new Promise(setImmediate);
    assert.equal(finished.length, calls.length, JSON.stringify(calls));
  }
});
