// Draws docs/manager.png and docs/dock.png from the real screen. Needs tmux, and Chromium on the PATH.
// Arguments, all optional: the pictures' folder, columns, rows, dark or light, and a count of extra jobs.
import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { visibleWidth } from "@earendil-works/pi-tui";
import { PROMPT, writeProject } from "../demo/project.ts";
import { MIGRATE, writeStack } from "../demo/stack.ts";
import { bash, call } from "../tests/support/model.ts";
import { Terminal } from "../tests/support/terminal.ts";
import { ROOT, until, World } from "../tests/support/world.ts";

const [folder = "docs", columns = "114", rows = "34", theme = "dark", extraJobs = "0"] = process.argv.slice(2);
const [CELL_WIDTH, CELL_HEIGHT, MARGIN] = [9, 18, 12];
const [INK, PAPER] = theme === "dark" ? ["#ddd", "#16181d"] : ["#222", "#fff"];
const PALETTE = ["#e06c75", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2"];

/** One box a character, so that wide ones take exactly two cells. Knows the codes that Pi's themes use. */
function toHtml(screen: string): string {
  let style: Record<string, string> = {};
  const apply = (codes: number[]): void => {
    while (codes.length > 0) {
      const code = codes.shift();
      if (code === 0) style = {};
      if (code === 1 || code === 22) style["font-weight"] = code === 1 ? "bold" : "normal";
      if (code === 39 || code === 49) delete style[code === 39 ? "color" : "background"];
      if (code && code >= 31 && code <= 36) style.color = PALETTE[code - 31];
      if (code === 38 || code === 48)
        style[code === 38 ? "color" : "background"] = `rgb(${codes.splice(0, 4).slice(1)})`;
    }
  };
  const cell = (character: string): string => {
    const css = Object.entries({ ...style, width: `${visibleWidth(character) * CELL_WIDTH}px` }).map((pair) =>
      pair.join(":"),
    );
    return character === "\n" ? "<br>" : `<span style="${css.join(";")}">&#${character.codePointAt(0)};</span>`;
  };
  const parts = screen.split("\x1b").map((part) => {
    const [sequence = "", codes] = /^\[([\d;]*)m|^\][^\\]*$|^\\/.exec(part) ?? [];
    if (codes !== undefined) apply(codes.split(";").map(Number));
    return [...part.slice(sequence.length)].map(cell).join("");
  });
  return `<body style="margin:${MARGIN}px;color:${INK};background:${PAPER};font:15px/${CELL_HEIGHT}px 'DejaVu Sans Mono',monospace;white-space:pre">\
<style>span{display:inline-block;height:${CELL_HEIGHT}px;vertical-align:top}</style>${parts.join("")}`;
}

function draw(world: World, terminal: Terminal, name: string): void {
  const page = world.write("../screen.html", toHtml(terminal.screen("-e", "-N")));
  const size = [Number(columns) * CELL_WIDTH + 2 * MARGIN, Number(rows) * CELL_HEIGHT + 2 * MARGIN];
  const quiet = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ];
  const asRoot = process.getuid?.() === 0 ? ["--no-sandbox"] : [];
  const shot = [
    "--headless",
    "--hide-scrollbars",
    `--user-data-dir=${world.dir}/chromium`,
    `--window-size=${size}`,
    `--screenshot=${resolve(folder, `${name}.png`)}`,
  ];
  execFileSync("chromium", [...quiet, ...asRoot, ...shot, `file://${page}`], { stdio: "ignore" });
}

const world = await World.create({ settings: { theme }, config: { keepJobs: 1000 } });
try {
  world.env.PATH += `:${ROOT}/node_modules/.bin`;
  writeProject(world);
  writeStack(world);
  const terminal = await Terminal.open(world, { columns: Number(columns), rows: Number(rows) });
  terminal.enter("/new");
  await terminal.loses(/No wait is armed/);
  const extras = Array.from({ length: Number(extraJobs) }, (_, at) =>
    call("bg_run", { command: `echo 漢字😀 ${at}\nexit ${at % 2}` }),
  );
  if (extras.length > 0) await terminal.prompt("Start many jobs.", extras, "Started.");
  terminal.enter("/bg up");
  await terminal.sees(/web +j\d+ +ready/);
  await terminal.prompt(PROMPT, bash("npm test"), "The tests will wake me.");
  await terminal.sees(/✗ j\d+ exited with code 1 · \ds · npm test/);
  terminal.press("M-j");
  await terminal.sees(/╭─ Jobs[\s\S]*api +ready +api listening[\s\S]*├─.*\n│ +\d+ /);
  draw(world, terminal, "manager");
  terminal.press("Escape");
  await terminal.loses(/╭─/);
  terminal.enter("/bg dock");
  terminal.enter(`/bg --name migrate --tty ${MIGRATE}`);
  world.write("main.js", "import './cart.js';\n");
  const { urls } = (await world.jobs()).find((job) => job.name === "web");
  await until(async () => (await fetch(`${urls[0]}/main.js`)).status === 500);
  await terminal.sees(/migrate waits.*error in web/);
  draw(world, terminal, "dock");
  terminal.enter("/logs web");
  await terminal.sees(/╭─.*\n│ /);
  terminal.type("z");
  await terminal.sees(/^╭─.*\n(│.*\n)+╰/);
  // Vite's stack names this checkout, so this one is only for looking at.
  if (folder !== "docs") draw(world, terminal, "log");
} finally {
  await world.close();
}
