// What the popup and its screens know of each other.
import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import type { JobView, Reply } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import type { Frame } from "./frame.ts";

/** What the person can do to jobs. Each returns what to tell them. */
export interface Controls {
  /** `line` is what follows `/bg`. */
  start(line: string, ctx: ExtensionContext): Promise<string>;
  restart(job: JobView, ctx: ExtensionContext): Promise<string>;
  detach(job: JobView): Promise<string>;
  stop(jobs: JobView[]): Promise<Reply[]>;
}

export interface Screen {
  readonly fillsScreen?: boolean;
  render(frame: Frame, height: number): string[];
  handleInput(data: string): void;
  /** Stops its fetching. A later `render` resumes it. */
  dispose(): void;
}

/** What a screen may use of the popup. */
export interface Host {
  readonly hub: Hub;
  readonly ctx: ExtensionContext;
  readonly controls: Controls;
  readonly theme: Theme;
  /** The outcome of the last action, until the next key. */
  readonly message: string | undefined;
  redraw(): void;
  act(action: () => Promise<string | undefined>): void;
  /** Of each, the cause of its failure or its latest line, as far as that is known yet. */
  gistsOf(jobs: JobView[]): Map<string, string>;
  markSeen(jobs: JobView[]): void;
  openLog(job: JobView): void;
  /** To the screen before, or out. */
  back(): void;
}
