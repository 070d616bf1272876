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
import { CELL_HEIGHT, CELL_WIDTH, FONT, inkAndPaper, MARGIN, rowsOf, type Style } from "./cells.ts";

const [folder = "docs", columns = "114", rows = "34", theme = "dark", extraJobs = "0"] = process.argv.slice(2);
const [INK, PAPER] = inkAndPaper(theme);

/** One box a character, so that wide ones take exactly two cells. */
function toHtml(screen: string): string {
  const cell = (character: string, { isBold, color = INK, background = PAPER }: Style): string => {
    const look = `color:${color};background:${background};font-weight:${isBold ? "bold" : "normal"}`;
    return `<span style="${look};width:${visibleWidth(character) * CELL_WIDTH}px">&#${character.codePointAt(0)};</span>`;
  };
  const rows = rowsOf(screen).map((row) => row.flatMap((it) => [...it.text].map((one) => cell(one, it))).join(""));
  return `<body style="margin:${MARGIN}px;background:${PAPER};font:${FONT};line-height:${CELL_HEIGHT}px;white-space:pre">\
<style>span{display:inline-block;height:${CELL_HEIGHT}px;vertical-align:top}</style>${rows.join("<br>")}`;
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
