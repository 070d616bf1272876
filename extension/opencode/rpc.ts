// What the terminal UI, which is a process of its own, and the server say to each other.
import type { JobView } from "../engine/protocol.ts";
import type { RpcDefinition } from "./api.ts";

export interface Sight {
  version: number;
  jobs: JobView[];
  warnings: string[];
}

export interface Methods {
  /** Answers when there is more to see than `version`. An open request is what shows that a window is open. */
  next(input: { window: string; session: string; version: number }): Promise<Sight>;
  /** Returns what to tell the person. A restart gets the window's environment. */
  act(input: { action: "logs" | "stop" | "restart"; job: string; env: [string, string][] }): Promise<{ text: string }>;
  /** Takes up the jobs that others have started. */
  survey(input: object): Promise<Sight>;
  /** Says whether that session had a command to hand off. */
  handOff(input: { session: string }): Promise<{ hadCommand: boolean }>;
}

const method = { input: { type: "object" }, output: { type: "object" } };
export const RPC: RpcDefinition = {
  id: "bg-handoff",
  methods: { next: method, act: method, survey: method, handOff: method },
  events: {},
};
