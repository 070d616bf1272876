// What the popup and its screens know of each other.
import type { Theme } from "@earendil-works/pi-coding-agent";
import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import type { Frame } from "./frame.ts";

export interface Screen {
  render(frame: Frame, height: number): string[];
  handleInput(data: string): void;
  /** Stops its fetching. A later `render` resumes it. */
  dispose(): void;
}

/** What a screen may use of the popup. */
export interface Host {
  readonly hub: Hub;
  readonly theme: Theme;
  /** The outcome of the last action, until the next key. */
  readonly message: string | undefined;
  redraw(): void;
  act(action: () => Promise<string | undefined>): void;
  markSeen(jobs: JobView[]): void;
  openLog(job: JobView): void;
  /** To the screen before, or out. */
  back(): void;
}
