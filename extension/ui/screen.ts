// What the popup is given: its screens, and the actions on jobs.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { JobView, Reply } from "../engine/protocol.ts";
import type { Frame } from "./frame.ts";

/** What the person can do to jobs. Each returns what to tell them. */
export interface Controls {
  /** `line` is what follows `/bg`. */
  start(line: string, ctx: ExtensionContext): Promise<string>;
  /** With what they need. `restart` starts those named afresh. */
  startServices(names: string[], restart: boolean, ctx: ExtensionContext): Promise<string>;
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
