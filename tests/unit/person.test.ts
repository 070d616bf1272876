import assert from "node:assert/strict";
import { test } from "node:test";
import { parseStart } from "../../extension/person/start-line.ts";
import { strokeOf } from "../../extension/pi/ui/keyboard.ts";
import { lastFrames } from "../../extension/text.ts";
import { randomFrom } from "../support/random.ts";

test("the options of /bg end where its command begins", () => {
  for (const [line, command, job] of [
    ["npm test -- --name x", "npm test -- --name x", {}],
    [
      "--name api --tty --detach --after db node  a.js",
      "node  a.js",
      { name: "api", tty: true, detach: true, after: "db" },
    ],
    [`-n "my \\"api\\"" echo 'a'`, "echo 'a'", { name: 'my "api"' }],
    ["--name='a b' --agent --script -- -x", "-x", { name: "a b" }],
    ["-- restart all", "restart all", {}],
    ["--tty\nread x\necho", "read x\necho", { tty: true }],
  ]) {
    assert.deepEqual(parseStart(line), { command, job }, line);
  }
});

test("a bad option is named", () => {
  for (const [line, error] of [
    ["--nam x ls", /no option --nam\./],
    ["--name", /--name needs a value/],
    ["--name --tty ls", /--name needs a value/],
    ['--name "open ls', /--name needs a value/],
    ["--tty=1 ls", /--tty takes no value/],
    ["--name x", /command is missing/],
  ]) {
    assert.throws(() => parseStart(line), error, line);
  }
});

test("whatever follows the options reaches the shell unchanged", () => {
  const [below, pieces] = [randomFrom(1), ["a", " ", '"', "'", "\\", "--tty", "-n", "=", "\n", "$(x)", "--"]];
  for (let round = 0; round < 2000; round++) {
    const command = `x${Array.from({ length: below(8) }, () => pieces[below(pieces.length)]).join("")}`.trim();
    assert.equal(parseStart(`${["", "--tty ", "-n 'a b' ", "-- "][below(4)]}${command}`).command, command);
  }
});

test("a redrawn line shows its last frame", () => {
  assert.equal(lastFrames("a\r\n10%\r50%\r90%\r\n\n1/2\r2/2\r   \r"), "a\n90%\n\n2/2");
});

test("keys go by name, and text and pastes as they are", () => {
  const strokes = ["p", "é", "\r", "\x1b[A", "\x03", "\x7f", "\x1b[97u", "\x1b[200~a\nb\x1b[201~"].map(strokeOf);
  assert.deepEqual(
    strokes.map(({ text, keys }) => text || `<${keys}>`),
    ["p", "é", "<enter>", "<up>", "<ctrl+c>", "<backspace>", "a", "a\nb"],
  );
});
