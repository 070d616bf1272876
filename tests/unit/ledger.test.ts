import assert from "node:assert/strict";
import { test } from "node:test";
import { LedgerReader } from "../../extension/pi/hub/branch.ts";
import { resultOf } from "../../extension/session/results.ts";
import { randomFrom } from "../support/random.ts";

/** A tree of entries, and a place in it. */
class Session {
  entries = new Map();
  leaf = null;
  getLeafId = () => this.leaf;
  getEntry = (id) => this.entries.get(id);

  add(...entries) {
    for (const entry of entries) {
      const id = `e${this.entries.size}`;
      this.entries.set(id, { ...entry, id, parentId: this.leaf, timestamp: new Date(0).toISOString() });
      this.leaf = id;
    }
    return this;
  }
}

const custom = (customType, data) => ({ type: "custom", customType, data: { format: 1, ...data } });
const notice = (details) => ({
  type: "custom_message",
  customType: "bg-job",
  details: { format: 1, jobs: [], waits: [], ...details },
});
const wait = (id, key) => custom("bg-wait", { id, seconds: 1, deadline: 0, job: key && { id: "j1", key } });
function result(key, text = "j1 failed\n1: boom") {
  const { details } = resultOf({ telling: { text: "j1 failed\n1: boom", receipts: [{ key, ending: true }] } });
  return { type: "message", message: { role: "toolResult", content: [{ type: "text", text }], details } };
}
const read = (...entries) => new LedgerReader().read(new Session().add(...entries));

test("a result's receipts count only while its text bears them out", () => {
  const texts = ["j1 failed\n1: boom", "j1 failed\n1: ****\nand more", "j1 failed", "hidden\nhidden", ""];
  assert.deepEqual(
    texts.map((text) => read(result("j1@5", text)).told.has("j1@5")),
    [true, true, false, false, false],
  );
});

test("an ending that needs no notice is not one whose output the model has", () => {
  const ledger = read(
    custom("bg-told", { keys: ["j1@5"], receipts: [] }),
    notice({ jobs: [{ key: "j2@5" }], receipts: [] }),
  );
  assert.deepEqual([[...ledger.told], ledger.receipts], [["j1@5", "j2@5"], []]);
});

test("entries without receipts told their endings whole, and those of a later format tell nothing", () => {
  const ledger = read(
    custom("bg-told", { keys: ["j1@5"] }),
    notice({ jobs: [{ key: "j2@5" }] }),
    notice({ format: 2, jobs: [{ key: "j3@5" }] }),
  );
  assert.deepEqual(ledger.receipts, [
    { key: "j1@5", ending: true },
    { key: "j2@5", ending: true },
  ]);
});

test("a wait ends with its job's ending, a second watch or its notice, and those that ran out are counted", () => {
  const armed = (...entries) => read(wait("w", "j1@5"), wait("timer"), ...entries).waits.map(({ id }) => id);
  assert.deepEqual(
    [armed(), armed(result("j1@5")), armed(wait("x", "j1@5"))],
    [["w", "timer"], ["timer"], ["timer", "x"]],
  );
  const ranOut = notice({ waits: [{ id: "timer", ranOut: true }] });
  assert.deepEqual([armed(ranOut), read(ranOut, ranOut).ranOut], [["w"], 2]);
  assert.equal(read(ranOut, { type: "message", message: { role: "user" } }).ranOut, 0);
});

test("following a session through any growth and any jumps gives what reading its branch afresh gives", () => {
  for (let seed = 1; seed <= 200; seed++) {
    const [below, session, reader] = [randomFrom(seed), new Session(), new LedgerReader()];
    for (let move = 0; move < 40; move++) {
      const [key, id] = [`j1@${below(4)}`, `w${below(4)}`];
      const entries = [
        result(key),
        wait(id, key),
        wait(id),
        notice({ jobs: [{ key }], waits: [{ id, ranOut: true }] }),
      ];
      session.add(entries[below(entries.length)]);
      if (below(5) === 0) session.leaf = `e${below(session.entries.size)}`;
      if (below(2) === 0) assert.deepEqual(reader.read(session), new LedgerReader().read(session), `seed ${seed}`);
    }
  }
});
