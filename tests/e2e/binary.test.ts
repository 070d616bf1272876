// The binary runs under every command and parses untrusted text, so it holds little and is placed at random.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { lacks } from "../support/programs.ts";
import { BINARY, ROOT } from "../support/world.ts";

const WEB = /tls|ssl|webpki|http|html|markup5ever|^(ring|aws-lc.*|ureq.*|reqwest|hyper.*|curl.*|h2|minreq|scraper)$/;

test("no crate is for TLS, HTTP or HTML", () => {
  const names = readFileSync(join(ROOT, "Cargo.lock"), "utf8").match(/(?<=^name = ").*(?="$)/gm);
  assert.ok(names.includes("serde"));
  assert.deepEqual(
    names.filter((name) => WEB.test(name)),
    [],
  );
});

test("the binary is position-independent", { skip: lacks("readelf") }, () => {
  assert.match(String(execFileSync("readelf", ["--file-header", BINARY])), /\bDYN\b/);
});

test("with no HOME it looks up no user, at which a static binary may crash", () => {
  const { status, stderr } = spawnSync(BINARY, ["ls"], { env: {}, encoding: "utf8" });
  assert.ok(status > 0 && stderr.includes("HOME is not set"), stderr);
});
