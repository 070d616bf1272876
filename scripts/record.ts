// Records docs/handoff.svg from real Pi in tmux, with the demo's project and scripted model.
import { writeFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { visibleWidth } from "@earendil-works/pi-tui";
import { PROMPT, repliesFor, writeProject } from "../demo/project.ts";
import { bash } from "../tests/support/model.ts";
import { Terminal } from "../tests/support/terminal.ts";
import { World } from "../tests/support/world.ts";
import { CELL_HEIGHT, CELL_WIDTH, FONT, inkAndPaper, MARGIN, rowsOf } from "./cells.ts";

const [COLUMNS, ROWS, FRAME_MS, LAST_FRAME_MS, LIMIT_MS] = [100, 32, 200, 5000, 30_000];
const [WIDTH, HEIGHT] = [COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN];
const [INK, PAPER] = inkAndPaper("dark");

interface Frame {
  at: number;
  screen: string;
}

function drawRow(row: ReturnType<typeof rowsOf>[number]): string {
  let end = MARGIN;
  const stretches = row.map(({ text, color, background, isBold }) => {
    const [x, width] = [end, visibleWidth(text) * CELL_WIDTH];
    end += width;
    const box = background ? `<rect x="${x}" width="${width}" height="${CELL_HEIGHT}" fill="${background}"/>` : "";
    const look = `${color ? ` fill="${color}"` : ""}${isBold ? ' font-weight="bold"' : ""}`;
    const words = text.replace(/[&<>]/g, (character) => `&#${character.codePointAt(0)};`);
    return text.trim() ? `${box}<text x="${x}" y="14" textLength="${width}"${look}>${words}</text>` : box;
  });
  return stretches.join("");
}

/** The frames lie under each other, and the view steps through them. A row is defined once, however often it shows. */
function toSvg(frames: Frame[], duration: number): string {
  const ids = new Map<string, number>();
  const uses = frames.flatMap(({ screen }, frame) =>
    rowsOf(screen).map((row, line) => {
      const drawn = drawRow(row);
      ids.set(drawn, ids.get(drawn) ?? ids.size);
      return drawn && `<use href="#r${ids.get(drawn)}" y="${frame * HEIGHT + MARGIN + line * CELL_HEIGHT}"/>`;
    }),
  );
  const view = (frame: number): string => `transform:translateY(${-frame * HEIGHT}px)`;
  const steps = frames.map(({ at }, frame) => `${((100 * at) / duration).toFixed(2)}%{${view(frame)}}`);
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}">
<style>text{font:${FONT};white-space:pre}text[font-weight]{font-weight:bold}rect{shape-rendering:crispEdges}
#frames{${view(frames.length - 1)};animation:play ${Math.round(duration)}ms step-end infinite}
@media(prefers-reduced-motion){#frames{animation:none}}@keyframes play{${steps.join("")}}</style>
<defs>${[...ids].map(([drawn, id]) => `<g id="r${id}">${drawn}</g>`).join("\n")}</defs>
<rect width="100%" height="100%" fill="${PAPER}"/><g id="frames" fill="${INK}">${uses.join("")}</g></svg>\n`;
}

const world = await World.create({ settings: { theme: "dark" } });
try {
  writeProject(world);
  const terminal = await Terminal.open(world, { columns: COLUMNS, rows: ROWS });
  terminal.enter("/new");
  await terminal.loses(/No wait is armed/);
  world.model.script.push(...repliesFor(bash));
  terminal.enter(PROMPT);
  const [began, frames] = [performance.now(), [] as Frame[]];
  for (let isOver = false; !isOver; ) {
    isOver = /should be Math/.test(terminal.screen());
    const at = frames.length > 0 ? performance.now() - began : 0;
    if (at > LIMIT_MS) throw new Error(`The model has not answered:\n${terminal.screen()}`);
    await delay(FRAME_MS);
    const screen = terminal.screen("-e", "-N");
    if (screen !== frames.at(-1)?.screen) frames.push({ at, screen });
  }
  writeFileSync("docs/handoff.svg", toSvg(frames, performance.now() - began + LAST_FRAME_MS));
} finally {
  await world.close();
}
