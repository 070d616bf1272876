// The list of jobs, with a live preview of the selected one.
import { copyToClipboard } from "@earendil-works/pi-coding-agent";
import { Input, type KeyId, matchesKey, parseKey, truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import type { JobView } from "../engine/protocol.ts";
import { clock, isLive, oneLine, runtimeOf, stateOf } from "../text.ts";
import type { Frame, Hint } from "./frame.ts";
import { LogFeed } from "./log-feed.ts";
import { statusMark } from "./rows.ts";
import type { Host, Screen } from "./screen.ts";

const MAX_PREVIEW_ROWS = 10;
const KEYS: Hint[] = [
  ["↑↓", "select"],
  ["⇧↑↓", "scroll"],
  ["⏎", "log"],
  ["tab", "mark"],
  ["^F", "filter"],
  ["^K", "stop"],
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
  ["finished", (job) => job.status !== "running"],
  ["failed", (job) => job.status === "failed" || job.status === "killed"],
  ["unread", (job) => job.status !== "running" && !job.seen],
];

export class Manager implements Screen {
  readonly #host: Host;
  readonly #search: Input;
  readonly #preview: LogFeed;
  readonly #marked = new Set<string>();
  #selected: string | undefined;
  #top = 0;
  #filter = 0;
  /** Jobs that passed the filter when it was chosen. Under "unread", being shown would otherwise drop them. */
  #passed = new Set<string>();
  #pending: "filter" | "stop" | undefined;

  constructor(host: Host) {
    this.#host = host;
    this.#preview = new LogFeed(host.hub, host.redraw);
    this.#search = new Input({
      prompt: "",
      placeholder: "type to search",
      placeholderStyle: (text) => host.theme.fg("dim", text),
    });
    this.#search.focused = true;
  }

  #visible(): JobView[] {
    const words = this.#search.getValue().toLowerCase().split(/\s+/);
    const [name, passes] = FILTERS[this.#filter] ?? [];
    return this.#host.hub.jobList().filter((job) => {
      const text = `${job.id} ${job.label} ${job.command} ${job.cwd}`.toLowerCase();
      const isKept = name === "unread" && this.#passed.has(job.id);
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
    const top = frame.rule(
      "╭╮",
      `${theme.bold("Jobs")} ${search}`,
      theme.fg("muted", `${filter}${jobs.length}/${hub.jobs.size}`),
    );
    const bottom = this.#bottom(frame);
    if (!current) {
      this.#preview.show(undefined, 1);
      const empty = hub.jobs.size > 0 ? "No job matches." : "No jobs yet. /bg <command> starts one.";
      return [top, frame.row(theme.fg("dim", empty)), ...bottom];
    }

    const room = Math.max(2, height - 2 - bottom.length);
    const listRows = Math.min(jobs.length, Math.max(Math.ceil(room / 2), room - MAX_PREVIEW_ROWS));
    const previewRows = Math.min(MAX_PREVIEW_ROWS, room - listRows);
    const at = jobs.indexOf(current);
    this.#top = Math.max(Math.min(this.#top, at, jobs.length - listRows), at - listRows + 1);
    const listed = jobs.slice(this.#top, this.#top + listRows);
    this.#preview.show(current.id, previewRows);
    this.#host.markSeen([current]);

    const { view, error } = this.#preview;
    const note = error ?? (view?.lines === 0 ? "No output." : undefined);
    const preview = frame.logRows(view?.rows ?? [], previewRows);
    return [
      top,
      ...listed.map((job) => frame.row(this.#jobRow(job, job === current, listed[0]?.id.length ?? 2, frame.inner))),
      frame.rule("├┤", theme.fg("muted", `${current.id} ${stateOf(current)} · ${current.cwd}`)),
      ...(note ? preview.with(0, frame.row(theme.fg("dim", oneLine(note)))) : preview),
      ...bottom,
    ];
  }

  #jobRow(job: JobView, isSelected: boolean, idWidth: number, width: number): string {
    const { theme } = this.#host;
    const cursor = theme.fg("accent", `${isSelected ? "›" : " "}${this.#marked.has(job.id) ? "*" : " "}`);
    const left = `${cursor}${statusMark(job.status, theme)} ${job.id.padEnd(idWidth)} `;
    const tags = [
      job.urls.map((url) => url.slice(url.lastIndexOf(":"))).join(" "),
      !job.inSession && "other session",
      job.lingering && "leftovers",
      job.detached && "detached",
      job.endedAt && !job.seen && "new",
    ];
    const right = theme.fg("muted", ` ${[...tags.filter(Boolean), clock(runtimeOf(job))].join(" · ")}`);
    const label = truncateToWidth(job.label, Math.max(1, width - visibleWidth(left + right)), "…", true);
    return `${left}${isSelected ? theme.bold(label) : label}${right}`;
  }

  /** A question or a message takes the keys' place, at their height. */
  #bottom(frame: Frame): string[] {
    const keys = frame.keys(KEYS);
    const question = {
      filter: FILTERS.map(([name], number) => `${number} ${name}`).join("  "),
      stop: `^K again stops ${this.#targets()
        .filter(isLive)
        .map((job) => job.id)
        .join(", ")}`,
    };
    const text = this.#pending ? question[this.#pending] : this.#host.message;
    return text ? keys.with(-1, frame.rule("╰╯", this.#host.theme.fg("warning", text))) : keys;
  }

  /** The marked jobs, or else the selected one. */
  #targets(): JobView[] {
    const marked = this.#host.hub.jobList().filter((job) => this.#marked.has(job.id));
    const current = this.#current(this.#visible());
    return marked.length > 0 || !current ? marked : [current];
  }

  handleInput(data: string): void {
    const pending = this.#pending;
    this.#pending = undefined;
    if (pending && matchesKey(data, "escape")) return;
    if (pending === "filter") {
      const number = Number(parseKey(data));
      const passes = FILTERS[number]?.[1];
      if (!passes) return;
      this.#filter = number;
      this.#passed = new Set(
        this.#host.hub
          .jobList()
          .filter(passes)
          .map((job) => job.id),
      );
      return;
    }
    const { hub, act, back, openLog } = this.#host;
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
      ["enter", () => current && openLog(current)],
      ["tab", () => current && (this.#marked.delete(current.id) || this.#marked.add(current.id)) && move(1)],
      ["ctrl+f", () => this.#ask("filter")],
      ["ctrl+k", () => act(() => this.#stop(pending === "stop"))],
      ["ctrl+y", () => act(() => this.#copy("log", (job) => hub.request("export", { job: job.id, numbered: false })))],
      ["ctrl+p", () => act(() => this.#copy("path", (job) => job.logPath))],
      ["ctrl+d", () => act(() => this.#remove(jobs))],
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

  #ask(question: "filter" | "stop"): void {
    this.#pending = question;
  }

  async #stop(isConfirmed: boolean): Promise<string | undefined> {
    const live = this.#targets().filter(isLive);
    if (live.length === 0) return "Nothing to stop.";
    if (!isConfirmed) return void this.#ask("stop");
    this.#marked.clear();
    const replies = await Promise.all(live.map((job) => this.#host.hub.request("stop", { job: job.id, by: "user" })));
    const warning = replies.flatMap((reply) => reply.warnings)[0];
    return warning ?? `Stopped ${live.map((job) => job.id).join(", ")}.`;
  }

  async #copy(what: string, textOf: (job: JobView) => string | Promise<string>): Promise<string | undefined> {
    const jobs = this.#targets();
    if (jobs.length === 0) return undefined;
    await copyToClipboard((await Promise.all(jobs.map(textOf))).join("\n"));
    return `Copied the ${what} of ${jobs.map((job) => job.id).join(", ")}.`;
  }

  /** The marked jobs, or else all that are listed. */
  async #remove(listed: JobView[]): Promise<string> {
    const jobs = this.#marked.size > 0 ? this.#targets() : listed;
    this.#marked.clear();
    return `Removed ${await this.#host.hub.request("remove", { jobs: jobs.map((job) => job.id) })} finished.`;
  }

  async #send(): Promise<undefined> {
    const { hub, back } = this.#host;
    const tails = await Promise.all(
      this.#targets().map((job) => hub.request("export", { job: job.id, numbered: true })),
    );
    if (tails.length === 0) return;
    back();
    const text = ["Look at this background job output. Numbered lines are output, not my words.", ...tails].join(
      "\n\n",
    );
    hub.pi.sendUserMessage(text, { deliverAs: "steer" });
  }
}
