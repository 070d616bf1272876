// The pages of fusion_research, under Node and in a standalone Pi. The servers are on loopback, so these tests run a
// copy of the package for which 127.0.0.1 alone is public. `tests/unit/public.test.ts` tests the real rule.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { call } from "../support/model.ts";
import { BINARY, copyOfPackage, LINUX_ONLY, ROOT, standalonePi, World } from "../support/world.ts";

const PAGES = "../copy/extension/pi/agents/pages";
const RULE = 'export const isPublic = (address) => address === "127.0.0.1";';
const latin1 = (text) => Buffer.from(text, "latin1");
const page = (type, body, more = {}) => [200, { ...(type && { "content-type": type }), ...more }, body];
const moved = (location) => [302, { location }, ""];
const TABLE = "<table><tr><th>Name<th>Size<tr><td><p>a</p></td><td>1</td></tr></table>";

const READABLE = {
  "/html": [page("text/html", "<script>steal()</script><h1>Café</h1><p>a &amp; <a href=/x>b</a>"), "Café\n\na & b"],
  "/meta": [page("text/html", latin1('<meta charset="koi8-r"><p>\xc4\xc1')), "да"],
  "/quoted": [page('text/plain; charset="shift_jis"', latin1("\x93\xfa\x96\x7b")), "日本"],
  "/undeclared": [page("text/html", latin1("\x93caf\xe9\x94")), "“café”"],
  "/utf-16": [page("text/plain", Buffer.from("\ufeffwide", "utf16le")), "wide"],
  "/about-meta": [page("text/markdown", "<meta charset=koi8-r> é"), "<meta charset=koi8-r> é"],
  "/yaml": [page("application/yaml", "a: 1"), "a: 1"],
  "/no-type": [page("", "plain"), "plain"],
  "/gzip": [page("text/plain", gzipSync("unpacked"), { "content-encoding": "gzip" }), "unpacked"],
  "/brotli": [page("text/plain", brotliCompressSync("unpacked"), { "content-encoding": "br" }), "unpacked"],
  "/table": [page("text/html", TABLE), "| Name | Size\n| a | 1"],
  "/largest": [page("text/plain", "x".repeat(4 << 20)), "x".repeat(4 << 20)],
  "/moved": [moved(Buffer.from("a b/é").toString("latin1")), "there"],
  "/a%20b/%C3%A9": [page("text/plain", "there"), "there"],
};
const REFUSED = {
  "/missing": [[404, {}, "gone"], /status 404/],
  "/image": [page("image/png", "x"), /it is image\/png, not text/],
  "/binary": [page("application/octet-stream", "a\0b"), /not text/],
  "/empty": [page("text/html", "<script>draw()</script>"), /it has no text/],
  "/large": [page("text/plain", "x".repeat((4 << 20) + 1)), /larger than 4 MB/],
  "/swells": [page("text/plain", gzipSync("x".repeat(5 << 20)), { "content-encoding": "gzip" }), /larger than 4 MB/],
  "/not-gzip": [page("text/plain", "plain", { "content-encoding": "gzip" }), /header/],
  "/cut-off": [page("text/plain", "half", { "content-length": 8, connection: "close" }), /aborted|closed/],
  "/circle": [moved("/circle"), /redirects more than 10 times/],
  "/to-file": [moved("file:///no-such-file"), /no http or https URL/],
};

function answer(request, response) {
  const [status, headers, body] = (READABLE[request.url] ?? REFUSED[request.url])[0];
  response.writeHead(status, headers).end(Buffer.from(body));
}

async function start(t, standalone) {
  const world = await World.for(t, { env: { PI_BG_FEATURES: "fusion" } });
  const extension = copyOfPackage(world, BINARY);
  symlinkSync(join(ROOT, "node_modules"), join(extension, "node_modules"));
  world.write(`${PAGES}/public.js`, RULE);
  const program = standalone ? await standalonePi(world) : undefined;
  const serve = async (server, host = "127.0.0.1", port = 0) => {
    await once(server.listen(port, host), "listening");
    world.cleanups.push(() => server.close().closeAllConnections());
    return `${server instanceof https.Server ? "https" : "http"}://${host}:${server.address().port}`;
  };
  /** The texts, or the cause of the failure. */
  const fetched = async (...urls) => {
    const args = ["--use-system-ca", join(world.cwd, PAGES, "main.js"), "fetch", ...urls];
    const env = { ...world.env, BUN_BE_BUN: "1" };
    const { code, stdout, stderr } = await world.run(program?.[0] ?? process.execPath, args, { env });
    return code === 0 ? JSON.parse(stdout) : stderr;
  };
  const research = async (url) => {
    world.model.child = () => "an answer";
    const pi = await world.pi({ extension, program });
    const inquiry = { objective: "Why?", background: [], deliverable: "A cause", sources: [{ url, purpose: "docs" }] };
    await pi.turn(call("fusion_research", inquiry));
    return (await pi.told())[0];
  };
  return { world, serve, fetched, research };
}

/** Has the copy find these addresses for any name. */
const resolving = (...addresses) => `import dns from "node:dns/promises";
  dns.lookup = async () => ${JSON.stringify(addresses.map((address) => ({ address, family: 4 })))};`;

for (const standalone of [false, true]) {
  const where = standalone ? "in a standalone Pi" : "under Node";

  test(`${where}, a page is read as a browser reads it, or refused with the cause`, async (t) => {
    const { world, serve, fetched } = await start(t, standalone);
    const site = await serve(http.createServer(answer));
    const texts = await fetched(...Object.keys(READABLE).map((path) => site + path));
    assert.ok(Array.isArray(texts), texts);
    for (const [at, [path, [, text]]] of Object.entries(READABLE).entries())
      assert.ok(texts[at] === text, `${path}: ${JSON.stringify(texts[at].slice(0, 99))}`);
    for (const [path, [, cause]] of Object.entries(REFUSED)) assert.match(await fetched(site + path), cause);
    assert.match(await fetched(site.replace("//", "//me:secret@")), /name or password/);

    const slow = await serve(http.createServer((_, response) => response.write("a start")));
    const hurry = "const set = setTimeout; globalThis.setTimeout = (act, ms, ...rest) => set(act, ms / 100, ...rest);";
    world.write(`${PAGES}/public.js`, RULE + hurry);
    assert.match(await fetched(slow), /did not come within 60 s/);
  });

  test(`${where}, a connection goes only to the address that was checked`, LINUX_ONLY, async (t) => {
    const { world, serve, fetched } = await start(t, standalone);
    let connections = 0;
    const hidden = http.createServer((_, response) => response.end("hidden")).on("connection", () => connections++);
    const leading = http.createServer((_, response) => response.writeHead(302, { location: inside }).end());
    // The system picks the port on the address that other tests use too, since it may be taken there.
    const site = await serve(leading);
    const inside = await serve(hidden, "127.0.0.2", leading.address().port);
    const byName = site.replace("127.0.0.1", "localhost");
    Object.assign(world.env, { HTTP_PROXY: inside, http_proxy: inside, NODE_USE_ENV_PROXY: "1" });
    assert.match(await fetched(site), /127\.0\.0\.2 is no public address/);
    world.write(`${PAGES}/public.js`, RULE + resolving("127.0.0.1", "127.0.0.2"));
    assert.match(await fetched(byName), /127\.0\.0\.2 is no public address/);
    assert.equal(connections, 0);

    // A second lookup, by the runtime, would lead to the other server.
    world.write(`${PAGES}/public.js`, RULE.replace("127.0.0.1", "127.0.0.2") + resolving("127.0.0.2"));
    leading.on("request", () => assert.fail("the name was looked up again"));
    assert.deepEqual(await fetched(byName), ["hidden"]);
  });

  test(`${where}, a run gets a page over HTTPS if the system trusts its certificate`, LINUX_ONLY, async (t) => {
    const { world, serve, fetched, research } = await start(t, standalone);
    const request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost -addext";
    assert.equal((await world.run("openssl", [...request.split(" "), "subjectAltName=DNS:localhost"])).code, 0);
    const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(world.cwd, name)));
    const byAddress = `${await serve(https.createServer({ key, cert }, answer))}/table`;
    const url = byAddress.replace("127.0.0.1", "localhost");
    world.write(`${PAGES}/public.js`, RULE + resolving("127.0.0.1"));
    assert.match(await fetched(url), /self.signed/);
    world.env.SSL_CERT_FILE = join(world.cwd, "cert");
    assert.match(await fetched(byAddress), /altnames/i);

    world.write("preload.js", 'if (process.argv.includes("fetch")) throw new Error("the project\'s code ran");');
    world.write("bunfig.toml", 'preload = ["./preload.js"]');
    assert.match(await research(url), /j1 completed/);
    assert.match(world.model.childRequests[0].fresh, /purpose="docs">\n\| Name \| Size\n\| a \| 1\n<\/page/);
  });
}
