// The list of jobs, with a live preview of the selected one.
import { copyToClipboard } from "@earendil-works/pi-coding-agent";
import { Input, type KeyId, matchesKey, parseKey } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import { hasFailed, isLive, runningFirst, stateOf } from "../text.ts";
import type { Frame, Hint } from "./frame.ts";
import { columnsOf, jobRow } from "./job-row.ts";
import { LogFeed } from "./log-feed.ts";
import { LogView } from "./log-view.ts";
import type { Popup } from "./popup.ts";
import type { Screen } from "./screen.ts";

const MAX_PREVIEW_ROWS = 10;
const KEYS: Hint[] = [
  ["↑↓", "select"],
  ["⇧↑↓", "scroll"],
  ["⏎", "log"],
  ["tab", "mark"],
  ["^F", "filter"],
  ["^N", "new"],
  ["^K", "stop"],
  ["^T", "restart"],
  ["^X", "detach"],
  ["^Y", "copy"],
  ["^P", "path"],
  ["^D", "remove"],
  ["^R", "read"],
  ["^S", "send"],
];

/** By the number that picks each. */
const FILTERS: [string, (job: JobView) => boolean][] = [
  ["all", () => true],
  ["running", isLive],
  ["finished", (job) => Boolean(job.endedAt)],
  ["failed", (job) => job.status === "failed" || job.status === "killed"],
  ["unread", (job) => Boolean(job.endedAt) && !job.seen],
];

const idsOf = (jobs: JobView[]): string => jobs.map((job) => job.id).join(", ");

export class Manager implements Screen {
  readonly #host: Popup;
  readonly #search: Input;
  readonly #preview: LogFeed;
  readonly #marked = new Set<string>();
  #selected: string | undefined;
  #top = 0;
  #filter = 0;
  /** Jobs that passed the filter when it was chosen. Under "unread", being shown would otherwise drop them. */
  #passed: JobView[] = [];
  /** It gets the next key, and says whether that was its answer. */
  #question: { text: string; takes(data: string): boolean } | undefined;

  constructor(host: Popup) {
    this.#host = host;
    this.#preview = new LogFeed(host.hub, host.redraw);
    const placeholderStyle = (text: string): string => host.theme.fg("dim", text);
    this.#search = new Input({ prompt: "", placeholder: "type to search", placeholderStyle });
    this.#search.focused = true;
  }

  #visible(): JobView[] {
    const words = this.#search.getValue().toLowerCase().split(/\s+/);
    const [name, passes] = FILTERS[this.#filter] ?? [];
    return runningFirst(this.#host.hub.jobList()).filter((job) => {
      const text = `${job.id} ${job.label} ${job.command} ${job.cwd}`.toLowerCase();
      const isKept = name === "unread" && this.#passed.some(({ id }) => id === job.id);
      return (isKept || passes?.(job)) && words.every((word) => text.includes(word));
    });
  }

  #current(jobs: JobView[]): JobView | undefined {
    return jobs.find((job) => job.id === this.#selected) ?? jobs[0];
  }

  render(frame: Frame, height: number): string[] {
    const { theme, hub } = this.#host;
    const jobs = this.#visible();
    const current = this.#current(jobs);
    this.#selected = current?.id;
    const filter = this.#filter > 0 ? `${FILTERS[this.#filter]?.[0]} · ` : "";
    const search = this.#search.render(Math.max(8, Math.min(40, frame.inner - 30)))[0]?.trimEnd();
    const count = theme.fg("muted", `${filter}${jobs.length}/${hub.jobs.size}`);
    const top = frame.rule("╭╮", `${theme.bold("Jobs")} ${search}`, count);
    const bottom = this.#host.bottom(frame, KEYS, this.#question?.text);
    if (!current) {
      this.#preview.show(undefined, 1);
      const empty = hub.jobs.size > 0 ? "No job matches." : "No jobs yet. ^N starts one.";
      return [top, frame.row(theme.fg("dim", empty)), ...bottom];
    }

    const room = Math.max(2, height - 2 - bottom.length);
    const listRows = Math.min(jobs.length, Math.max(Math.ceil(room / 2), room - MAX_PREVIEW_ROWS));
    const previewRows = Math.min(MAX_PREVIEW_ROWS, room - listRows);
    const at = jobs.indexOf(current);
    this.#top = Math.max(Math.min(this.#top, at, jobs.length - listRows), at - listRows + 1);
    const listed = jobs.slice(this.#top, this.#top + listRows);
    this.#preview.show(current.id, previewRows);
    if (current.endedAt) this.#host.markSeen([current]);

    const [gists, columns] = [this.#host.gistsOf(listed), columnsOf(listed, frame.inner)];
    const rows = listed.map((job) => {
      const cursor = theme.fg("accent", `${job === current ? "›" : " "}${this.#marked.has(job.id) ? "*" : " "}`);
      const look = { gist: gists.get(job.id), isSelected: job === current, columns };
      return frame.row(cursor + jobRow(job, look, frame.inner - 2, theme));
    });
    const about = [`${current.id} ${stateOf(current)}`, current.name && current.command, current.cwd].filter(Boolean);
    const rule = frame.rule("├┤", theme.fg("muted", about.join(" · ")));
    return [top, ...rows, rule, ...this.#preview.draw(frame, { shift: 0 }), ...bottom];
  }

  /** The marked jobs, or else the selected one. */
  #targets(): JobView[] {
    const marked = this.#host.hub.jobList().filter((job) => this.#marked.has(job.id));
    const current = this.#current(this.#visible());
    return marked.length > 0 || !current ? marked : [current];
  }

  handleInput(data: string): void {
    const question = this.#question;
    this.#question = undefined;
    if (question && (question.takes(data) || matchesKey(data, "escape"))) return;
    const { hub, controls, ctx, act, back } = this.#host;
    const jobs = this.#visible();
    const current = this.#current(jobs);
    const move = (rows: number): void => {
      const at = current ? jobs.indexOf(current) : 0;
      this.#selected = jobs[Math.max(0, Math.min(jobs.length - 1, at + rows))]?.id;
    };
    const actions: [KeyId, () => void][] = [
      ["escape", back],
      ["ctrl+c", back],
      ["up", () => move(-1)],
      ["down", () => move(1)],
      ["pageUp", () => move(-10)],
      ["pageDown", () => move(10)],
      ["shift+up", () => this.#preview.scroll(-1)],
      ["shift+down", () => this.#preview.scroll(1)],
      ["enter", () => current && this.#host.open(new LogView(this.#host, current))],
      ["tab", () => current && (this.#marked.delete(current.id) || this.#marked.add(current.id)) && move(1)],
      ["ctrl+f", () => this.#askForFilter()],
      ["ctrl+n", () => this.#host.ask("/bg ", async (line) => controls.start(line, ctx))],
      ["ctrl+k", () => act(async () => this.#stop())],
      ["ctrl+t", () => current && this.#restart(current)],
      ["ctrl+x", () => current && act(() => controls.detach(current))],
      [
        "ctrl+y",
        () =>
          act(() =>
            this.#copy("log", (job) => hub.request("export", { job: job.id, numbered: false }, { forPerson: true })),
          ),
      ],
      ["ctrl+p", () => act(() => this.#copy("path", (job) => job.logPath))],
      ["ctrl+d", () => act(async () => this.#remove(jobs))],
      ["ctrl+r", () => this.#host.markSeen(hub.jobList())],
      ["ctrl+s", () => act(() => this.#send())],
    ];
    const action = actions.find(([key]) => matchesKey(data, key))?.[1];
    if (action) action();
    else this.#search.handleInput(data);
  }

  dispose(): void {
    this.#preview.close();
  }

  #askForFilter(): void {
    const takes = (data: string): true => {
      const number = Number(parseKey(data));
      const passes = FILTERS[number]?.[1];
      if (passes) [this.#filter, this.#passed] = [number, this.#host.hub.jobList().filter(passes)];
      return true;
    };
    this.#question = { text: FILTERS.map(([name], number) => `${number} ${name}`).join("  "), takes };
  }

  /** For an action that takes its key twice. It acts on the jobs that its question named. */
  #confirm(key: KeyId, text: string, action: () => Promise<string>): undefined {
    const takes = (data: string): boolean => {
      if (matchesKey(data, key)) this.#host.act(action);
      return matchesKey(data, key);
    };
    this.#question = { text, takes };
  }

  #stop(): string | undefined {
    const live = this.#targets().filter(isLive);
    if (live.length === 0) return "Nothing to stop.";
    return this.#confirm("ctrl+k", `^K again stops ${idsOf(live)}`, async () => {
      this.#marked.clear();
      const replies = await this.#host.controls.stop(live);
      return replies.flatMap((reply) => reply.warnings)[0] ?? `Stopped ${idsOf(live)}.`;
    });
  }

  #restart(job: JobView): void {
    this.#confirm("ctrl+t", `^T again restarts ${job.id}: ${job.command}`, async () => {
      const outcome = await this.#host.controls.restart(job, this.#host.ctx);
      this.#selected = undefined;
      return outcome;
    });
  }

  async #copy(what: string, textOf: (job: JobView) => string | Promise<string>): Promise<string | undefined> {
    const jobs = this.#targets();
    if (jobs.length === 0) return undefined;
    await copyToClipboard((await Promise.all(jobs.map(textOf))).join("\n"));
    return `Copied the ${what} of ${idsOf(jobs)}.`;
  }

  /** The marked jobs, or else all that are listed. */
  #remove(listed: JobView[]): string | undefined {
    const over = (this.#marked.size > 0 ? this.#targets() : listed).filter((job) => !isLive(job) && !job.foreign);
    const unread = over.filter((job) => hasFailed(job) && !job.seen);
    const jobs = over.filter((job) => !unread.includes(job)).map((job) => job.id);
    const spared = unread.length > 0 ? ` Unread failures stay: ${idsOf(unread)}.` : "";
    if (jobs.length === 0) return `Nothing to remove.${spared}`;
    return this.#confirm("ctrl+d", `^D again deletes the logs of ${jobs.length} finished.${spared}`, async () => {
      this.#marked.clear();
      return `Removed ${await this.#host.hub.request("remove", { jobs })} finished.${spared}`;
    });
  }

  async #send(): Promise<string | undefined> {
    const { hub, back } = this.#host;
    const jobs = this.#targets();
    const hidden = jobs.filter((job) => job.hidden);
    if (hidden.length > 0) return `${idsOf(hidden)} was started with !!, so no model gets it.`;
    if (jobs.length === 0) return undefined;
    const tails = await Promise.all(jobs.map((job) => hub.request("export", { job: job.id, numbered: true })));
    back();
    const preamble = "Look at this background job output. Numbered lines are output, not my words.";
    hub.pi.sendUserMessage([preamble, ...tails].join("\n\n"), { deliverAs: "steer" });
    return undefined;
  }
}
