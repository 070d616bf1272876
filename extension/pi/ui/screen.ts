// What the popup is given: its screens, and the actions on jobs.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Controls as Actions } from "../../person/controls.ts";
import type { Frame } from "./frame.ts";

export type Controls = Actions<ExtensionContext>;

export interface Screen {
  readonly fillsScreen?: boolean;
  render(frame: Frame, height: number): string[];
  handleInput(data: string): void;
  /** Stops its fetching. A later `render` resumes it. */
  dispose(): void;
}
