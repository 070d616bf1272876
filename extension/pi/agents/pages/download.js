// Requests a page. Each connection, after DNS and at each redirect, goes only to an address that has been checked.
import dns from "node:dns/promises";
import http from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import { isPublic } from "./public.js";

const MAX_REDIRECTS = 10;
const HEADERS = { "user-agent": "bg-handoff", accept: "*/*", "accept-encoding": "gzip, br" };

const hostOf = (/** @type {URL} */ url) => url.hostname.replace(/^\[|\]$/g, "");

/** @param {string} address */
function ensurePublic(address) {
  if (!isPublic(address)) throw new Error(`${address} is no public address`);
}

/** Refuses what can be known without the network. @param {string} text @param {URL} [base] */
export function checkedUrl(text, base) {
  const url = URL.parse(text, base?.href);
  if (url?.protocol !== "http:" && url?.protocol !== "https:") throw new Error("it is no http or https URL");
  if (url.username || url.password) throw new Error("it holds a user's name or password");
  if (isIP(hostOf(url))) ensurePublic(hostOf(url));
  return url;
}

/** Not `fetch`, which can't be told where to connect. @param {URL} url @returns {Promise<http.IncomingMessage>} */
async function request(url) {
  const addresses = await dns.lookup(hostOf(url), { all: true });
  for (const { address } of addresses) ensurePublic(address);
  /** @type {import("node:net").LookupFunction} */
  const lookup = (_name, _options, done) => process.nextTick(done, null, addresses);
  // An agent of its own uses no proxy, which would resolve the name again.
  const options = { agent: false, autoSelectFamily: true, lookup, headers: HEADERS };
  const client = url.protocol === "https:" ? https : http;
  return new Promise((resolve, reject) => client.get(url, options, resolve).on("error", reject));
}

/** @param {string} source */
export async function download(source) {
  for (let [url, redirects] = [checkedUrl(source), 0]; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await request(url);
    const { statusCode = 0, headers } = response;
    if (statusCode < 300) return response;
    response.destroy();
    if (statusCode >= 400 || !headers.location) throw new Error(`the server answered with status ${statusCode}`);
    // Headers arrive as Latin-1, and browsers read this one as UTF-8.
    url = checkedUrl(Buffer.from(headers.location, "latin1").toString(), url);
  }
  throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
}
