// Joins the extension into one file, which Node loads and caches itself. Without dev dependencies, Pi loads the source.
import { rmSync } from "node:fs";

rmSync("target/bundle", { recursive: true, force: true });
const bundler = await import("rolldown").catch(() => undefined);
await bundler?.build({
  input: "extension/pi/index.ts",
  platform: "node",
  external: [/^@earendil-works\//],
  output: {
    // As deep as `extension/engine/`, so that the package's root is found from both.
    file: "target/bundle/extension.cjs",
    format: "cjs",
    exports: "named",
    codeSplitting: false,
    // Pi's own modules can't be found on disk, so the entry passes them in. The brackets have it compiled at once.
    postBanner: "module.exports = (function (require) { const exports = {};",
    postFooter: "return exports; });",
  },
});
