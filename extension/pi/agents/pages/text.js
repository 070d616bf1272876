// The text of a response, as a browser reads it.
import { isUtf8 } from "node:buffer";
import { pipeline } from "node:stream";
import { MIMEType } from "node:util";
import { createBrotliDecompress, createUnzip, createZstdDecompress } from "node:zlib";
import { legacyHookDecode } from "@exodus/bytes/encoding.js";
import sniffEncoding from "html-encoding-sniffer";
import { convert } from "html-to-text";

const MAX_BYTES = 4 << 20;
/** @type {Record<string, () => import("node:stream").Transform>} */
const UNPACKERS = { gzip: createUnzip, deflate: createUnzip, br: createBrotliDecompress, zstd: createZstdDecompress };

/** @type {import("html-to-text").FormatCallback} */
function inRow(element, walk, builder, { prefix = "" }) {
  builder.addInline(prefix);
  walk(element.children, builder);
}

/** @param {string} tags @param {string} format @param {object} [options] */
const show = (tags, format, options = {}) => tags.split(" ").map((selector) => ({ selector, format, options }));
const selectors = [
  ...show("a", "inline"),
  ...show("img template", "skip"),
  ...show("h1 h2 h3 h4 h5 h6", "block"),
  ...show("tr dt dd", "block", { leadingLineBreaks: 1, trailingLineBreaks: 1 }),
  // A row stays on one line, also where its cells hold paragraphs.
  ...show("td th", "inRow", { prefix: " | " }),
  ...show("td>p td>div th>p th>div", "inRow", { prefix: " " }),
];

/** @param {import("node:http").IncomingMessage} response */
export async function textOf(response) {
  const { "content-type": declared = "", "content-encoding": packing = "" } = response.headers;
  const type = new MIMEType(/^[\w.+-]+\/[\w.+-]+\s*(;|$)/.test(declared) ? declared : "text/plain");
  const notText = new Error(`it is ${declared ? type.essence : "binary"}, not text`);
  if (!/^text\/|^application\/(?!pdf$)|xml$/.test(type.essence)) throw notText;

  const unpacker = UNPACKERS[packing.toLowerCase().replace(/^x-/, "")]?.();
  const chunks = [];
  let size = 0;
  for await (const chunk of unpacker ? pipeline(response, unpacker, () => {}) : response) {
    size += chunk.length;
    if (size > MAX_BYTES) throw new Error("it is larger than 4 MB");
    chunks.push(chunk);
  }
  const [bytes, isHtml] = [Buffer.concat(chunks), type.subtype.includes("html")];
  const hints = {
    transportLayerEncodingLabel: type.params.get("charset") ?? undefined,
    defaultEncoding: isUtf8(bytes) ? "UTF-8" : "windows-1252",
    // Only in HTML does a `<meta>` count.
    xml: !isHtml,
  };
  const decoded = legacyHookDecode(bytes, sniffEncoding(bytes, hints));
  if (decoded.includes("\0")) throw notText;
  const text = isHtml ? convert(decoded, { wordwrap: false, selectors, formatters: { inRow } }) : decoded;
  if (!text.trim()) throw new Error("it has no text");
  return text.toWellFormed();
}
