// The list of jobs, with a live preview of the selected one.
import { copyToClipboard } from "@earendil-works/pi-coding-agent";
import { Input, type KeyId, matchesKey, parseKey } from "@earendil-works/pi-tui";
import type { JobView } from "../../engine/protocol.ts";
import { isLive, messageOf, stateOf } from "../../text.ts";
import type { Frame, Hint } from "./frame.ts";
import { columnsOf, jobRow } from "./job-row.ts";
import { LogFeed } from "./log-feed.ts";
import { LogView } from "./log-view.ts";
import type { Popup } from "./popup.ts";
import { Roster } from "./roster.ts";
import type { Screen } from "./screen.ts";

const MAX_PREVIEW_ROWS = 10;
/** The most useful first, since a narrow screen shows only those. */
const KEYS: Hint[] = [
  ["⏎", "log"],
  ["tab", "mark"],
  ["^T", "restart"],
  ["^K", "stop"],
  ["^N", "new"],
  ["^F", "filter"],
  ["^R", "read"],
  ["^S", "send"],
  ["^X", "detach"],
  ["^Y", "copy"],
  ["^P", "path"],
  ["^D", "remove"],
  ["↑↓", "select"],
  ["⇧↑↓", "scroll"],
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
  readonly #roster = new Roster();
  #showsAllKeys = false;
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
    return this.#roster.sorted(this.#host.hub.jobList()).filter((job) => {
      const text = `${job.id} ${job.label} ${job.command} ${job.cwd}`.toLowerCase();
      const isKept = name === "unread" && this.#passed.some(({ id }) => id === job.id);
      return (isKept || passes?.(job)) && words.every((word) => text.includes(word));
    });
  }

  render(frame: Frame, height: number): string[] {
    const { theme, hub } = this.#host;
    const jobs = this.#visible();
    const current = this.#roster.current(jobs);
    const filter = this.#filter > 0 ? `${FILTERS[this.#filter]?.[0]} · ` : "";
    const search = this.#search.render(Math.max(8, Math.min(40, frame.inner - 30)))[0]?.trimEnd();
    const count = theme.fg("muted", `${filter}${jobs.length}/${hub.jobs.size}`);
    const top = frame.rule("╭╮", `${theme.bold("Jobs")} ${search}`, count);
    const keys = this.#showsAllKeys ? KEYS : frame.fitting(KEYS, ["?", "keys"]);
    const bottom = this.#host.bottom(frame, keys, this.#question?.text);
    if (!current) {
      this.#preview.show([], 1);
      const empty = hub.jobs.size > 0 ? "No job matches." : "No jobs yet. ^N starts one.";
      return [top, frame.row(theme.fg("dim", empty)), ...bottom];
    }

    const room = Math.max(2, height - 2 - bottom.length);
    const urgent = Math.min(room - 1, jobs.filter((job) => job.attention).length);
    const listRows = Math.min(jobs.length, Math.max(Math.floor((room * 2) / 3), room - MAX_PREVIEW_ROWS, urgent));
    const { rows: listed, above, below } = this.#roster.window(jobs, listRows);
    this.#preview.show([current.id], Math.min(MAX_PREVIEW_ROWS, room - listRows));
    // A failure is selected for being first, which is not yet reading it.
    if (current.endedAt && (this.#roster.isChosen || !current.attention)) this.#read([current]);

    const [gists, columns] = [this.#host.gistsOf(listed), columnsOf(listed, frame.inner)];
    const rows = listed.map((job) => {
      const cursor = theme.fg("accent", `${job === current ? "›" : " "}${this.#marked.has(job.id) ? "*" : " "}`);
      const look = { gist: gists.get(job.id), isSelected: job === current, columns };
      return frame.row(cursor + jobRow(job, look, frame.inner - 2, theme));
    });
    const about = [`${current.id} ${stateOf(current)}`, current.name && current.command, current.cwd].filter(Boolean);
    const more = [above && `↑${above}`, below && `↓${below}`].filter(Boolean).join(" ");
    const rule = frame.rule("├┤", theme.fg("muted", about.join(" · ")), more && theme.fg("muted", `${more} more`));
    return [top, ...rows, rule, ...this.#preview.draw(frame, { shift: 0 }), ...bottom];
  }

  #read(jobs: JobView[]): void {
    this.#roster.hold(jobs);
    this.#host.markSeen(jobs);
  }

  /** The marked jobs, or else the selected one. */
  #targets(): JobView[] {
    const marked = this.#host.hub.jobList().filter((job) => this.#marked.has(job.id));
    const current = this.#roster.current(this.#visible());
    return marked.length > 0 || !current ? marked : [current];
  }

  handleInput(data: string): void {
    const question = this.#question;
    this.#question = undefined;
    if (question && (question.takes(data) || matchesKey(data, "escape"))) return;
    const { hub, controls, ctx, act, back } = this.#host;
    const jobs = this.#visible();
    const current = this.#roster.current(jobs);
    const move = (rows: number): void => this.#roster.move(jobs, rows);
    const actions: [KeyId, () => void][] = [
      ["escape", back],
      ["ctrl+c", back],
      ["up", () => move(-1)],
      ["down", () => move(1)],
      ["pageUp", () => move(-10)],
      ["pageDown", () => move(10)],
      ["shift+up", () => this.#preview.scroll(-1)],
      ["shift+down", () => this.#preview.scroll(1)],
      ["enter", () => this.#openLogs()],
      ["tab", () => current && (this.#marked.delete(current.id) || this.#marked.add(current.id)) && move(1)],
      ["ctrl+f", () => this.#askForFilter()],
      ["ctrl+n", () => this.#host.ask("/bg ", async (line) => controls.start(line, ctx))],
      ["ctrl+k", () => act(async () => this.#stop())],
      ["ctrl+t", () => this.#restart()],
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
    else if (matchesKey(data, "?") && !this.#search.getValue()) this.#showsAllKeys = !this.#showsAllKeys;
    else this.#search.handleInput(data);
  }

  dispose(): void {
    this.#preview.close();
  }

  #openLogs(): void {
    const jobs = this.#targets().reverse();
    this.#read(jobs);
    if (jobs.length > 0) this.#host.open(new LogView(this.#host, jobs));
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

  /** Oldest first, since a later job may run after an earlier one. One that fails doesn't hold the others back. */
  #restart(): void {
    const { controls, ctx } = this.#host;
    const jobs = this.#targets().reverse();
    if (jobs.length === 0) return;
    const command = jobs.length === 1 ? `: ${jobs[0]?.command}` : "";
    this.#confirm("ctrl+t", `^T again restarts ${idsOf(jobs)}${command}`, async () => {
      this.#marked.clear();
      this.#roster.followRestarts(jobs);
      const [outcomes, failures]: [string[], string[]] = [[], []];
      for (const job of jobs) {
        await controls.restart(job, ctx).then(
          (outcome) => outcomes.push(outcome),
          (error) => failures.push(`${job.id}: ${messageOf(error)}`),
        );
      }
      return failures.join(" ") || (jobs.length > 1 ? `Restarted ${idsOf(jobs)}.` : outcomes.join());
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
    const unread = over.filter((job) => job.attention === "failure");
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
    const preamble = "Look at this background job output. Numbered or indented lines are output, not my words.";
    hub.pi.sendUserMessage([preamble, ...tails].join("\n\n"), { deliverAs: "steer" });
    return undefined;
  }
}
