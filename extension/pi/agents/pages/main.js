// `main.js check|fetch URL…` prints a JSON list of the pages' texts, or fails with the first cause. A research job
// runs it with Pi's runtime but without Pi's TypeScript loader, so this folder is plain JavaScript.
import { checkedUrl, download } from "./download.js";
import { textOf } from "./text.js";

const SECONDS = 60;
const [action, ...urls] = process.argv.slice(2);

const texts = urls.map(async (url) => {
  const fail = (/** @type {string} */ cause) => {
    console.error(`${url.slice(0, 200)} can't be fetched: ${cause}`);
    process.exit(1);
  };
  const limit = setTimeout(fail, SECONDS * 1000, `it did not come within ${SECONDS} s`);
  try {
    return action === "check" ? checkedUrl(url).href : await textOf(await download(url));
  } catch (/** @type {any} */ error) {
    // A connection to several addresses fails with a code and no message.
    return fail(error.message || error.code);
  } finally {
    clearTimeout(limit);
  }
});
process.stdout.write(JSON.stringify(await Promise.all(texts)));
