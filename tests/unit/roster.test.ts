import assert from "node:assert/strict";
import { test } from "node:test";
import { Roster } from "../../extension/pi/ui/roster.ts";

const job = (id, rank, rest) => ({ id, rank, attention: null, replaces: null, ...rest });
const ids = (jobs) => jobs.map(({ id }) => id).join();

test("the selection stays on its job, and in view, when rows reorder", () => {
  const roster = new Roster();
  const jobs = ["j4", "j3", "j2", "j1"].map((id) => job(id, 5));
  roster.move(jobs, 1);
  const later = roster.sorted([jobs[0], jobs[1], job("j2", 1), job("j1", 0)]);
  assert.deepEqual([ids(later), roster.current(later).id], ["j1,j2,j4,j3", "j3"]);
  const { rows, above, below } = roster.window(later, 2);
  assert.deepEqual([ids(rows), above, below], ["j4,j3", 2, 0]);
});

test("a failure keeps its row when it is read, and hands the selection to its restart", () => {
  const roster = new Roster();
  const [other, failed, read] = [job("j2", 5), job("j1", 4, { attention: "failure" }), job("j1", 6)];
  assert.deepEqual([roster.current(roster.sorted([other, failed])).id, roster.isChosen], ["j1", false]);
  roster.hold([failed]);
  assert.equal(ids(roster.sorted([other, read])), "j1,j2");
  roster.followRestarts([read]);
  const listed = roster.sorted([job("j4", 0), job("j3", 5, { replaces: "j1" }), other, read]);
  assert.deepEqual([ids(listed), roster.current(listed).id], ["j4,j3,j2,j1", "j3"]);
});
