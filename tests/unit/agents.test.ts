import assert from "node:assert/strict";
import { test } from "node:test";
import { Agents } from "../../extension/pi/hub/agents.ts";

const load = () => ({ endIfDisposed() {} });

test("an agent goes on through its own reload, even while another reloads", () => {
  const agents = new Agents({});
  const [parent, child] = [agents.enter(load()), agents.enter(load())];
  assert.deepEqual([parent.id, agents.siblingsOf(parent)], [null, [child.id]]);
  agents.handOver(parent, ["parent", "parent.jsonl"]);
  agents.handOver(child, ["child", undefined]);
  assert.notEqual(agents.enter(load()).id, null, "a startup takes no other's place");
  assert.equal(agents.enter(load(), { session: "child" }), child);
  assert.equal(agents.enter(load(), { session: "parent.jsonl" }), parent);
});

test("a reload from a release that kept no agents goes on as the process's own", () => {
  assert.equal(new Agents({}).enter(load(), { session: "s" }).id, null);
});
