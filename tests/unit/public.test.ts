import assert from "node:assert/strict";
import { test } from "node:test";
import { checkedUrl } from "../../extension/pi/agents/pages/download.js";
import { isPublic } from "../../extension/pi/agents/pages/public.js";

const words = (text) => text.split(/\s+/);

test("no form of a private or special address is public", () => {
  const open = "1.1.1.1 93.184.215.14 172.32.0.1 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::101:101";
  const other = `0.0.0.0 0.1.2.3 10.0.0.1 100.100.100.200 127.9.9.9 169.254.169.254 172.16.0.1 192.0.0.192 192.0.2.1
    192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::7f00:1 ::ffff:127.0.0.1 fe80::1 fe80::1%eth0
    fec0::1 fd00:ec2::254 ff0e::1 64:ff9b::a00:1 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 4000::1`;
  for (const address of words(open)) assert.ok(isPublic(address), address);
  for (const address of words(other)) assert.ok(!isPublic(address), address);
});

test("only a plain web address is taken, however a private one is written", () => {
  const refused = `file:///a ftp://example.org/ example.org https://a:b@example.org/ http://[::1]/ http://2130706433/
    http://0x7f.1/ http://127.1./ http://[::ffff:10.0.0.1]/`;
  for (const url of ["", ...words(refused)]) assert.throws(() => checkedUrl(url), /no http|password|no public/, url);
  assert.equal(checkedUrl(" https://example.org/a?b#c").href, "https://example.org/a?b#c");
});
