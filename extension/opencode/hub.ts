// The hub of one OpenCode session. What Pi keeps in a session's entries is kept in the plugin's storage.
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import type { Hello, ShutdownReason } from "../engine/protocol.ts";
import { type Guards, Hub } from "../hub/hub.ts";
import { type Entry, emptyLedger, enter, type Ledger } from "../session/ledger.ts";
import { messageOf } from "../text.ts";
import type { Plugin } from "./api.ts";

export interface Surroundings {
  plugin: Plugin;
  /** They may have a redactor, whose hook sees only the results of calls. */
  hasOtherPlugins: boolean;
  /** One is loaded before this one, so its gate would see a job tool under that tool's own name. */
  hasEarlierPlugin: boolean;
  /** A window shows that session, or has done so and is still open. */
  isAttended(session: string): boolean;
  warn(text: string): void;
}

export const entriesKey = (session: string): string => `entries/${session}`;

/** The store is Pi's, so that both hosts and the command line see the same jobs. */
function agentDir(): string {
  const path = process.env.PI_CODING_AGENT_DIR || "~/.pi/agent";
  return path === "~" || path.startsWith("~/") ? join(homedir(), path.slice(1)) : path;
}

export class OpenCodeHub extends Hub {
  readonly hostName = "OpenCode";
  protected readonly doctorCommand = "bg-handoff doctor";
  readonly id: string;
  /** A sub-agent's, whose last message is its answer. */
  isChild = false;
  readonly #around: Surroundings;
  readonly #ledger = emptyLedger();
  #entries: Entry[] = [];
  #saved: Promise<unknown> = Promise.resolve();
  #isOpen = false;

  constructor(id: string, around: Surroundings) {
    super();
    [this.id, this.#around] = [id, around];
    this.#ledger.anchors.add(id);
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  get ledger(): Ledger {
    return this.#ledger;
  }

  get unattended(): boolean {
    return this.isChild;
  }

  /** Nothing tells a plugin that its client is `opencode run`. */
  override get staysForJobs(): boolean {
    return this.isChild || !this.#around.isAttended(this.id);
  }

  get directory(): string {
    return this.#around.plugin.location.directory;
  }

  get entryCount(): number {
    return this.#entries.length;
  }

  get hasOtherPlugins(): boolean {
    return this.#around.hasOtherPlugins;
  }

  protected guardsFor(): Guards {
    return {
      redacts: false,
      editsRequests: false,
      gates: true,
      gatesTakeContext: false,
      areOutOfReach: this.#around.hasOtherPlugins,
      hasOtherShell: false,
    };
  }

  async open(): Promise<void> {
    const stored = await this.#around.plugin.storage.get(entriesKey(this.id));
    this.#entries = Array.isArray(stored) ? stored : [];
    enter(this.#ledger, this.#entries);
    const failure = await this.connect();
    this.unavailable = failure && `bg-handoff is off and OpenCode's own shell stays: ${failure}`;
    this.#isOpen = !failure;
    this.changed();
  }

  async close(reason: ShutdownReason): Promise<void> {
    if (this.hasEnded) return;
    this.#isOpen = false;
    await Promise.all([this.end(reason), this.#saved]);
  }

  record(type: string, data: unknown): void {
    const entry: Entry = JSON.parse(JSON.stringify({ type, data }));
    this.#entries.push(entry);
    enter(this.#ledger, [entry]);
    const count = this.#entries.length;
    const save = (): unknown =>
      count === this.#entries.length && this.#around.plugin.storage.set(entriesKey(this.id), this.#entries);
    this.#saved = this.#saved.then(save).catch((error) => this.warn(`bg-handoff: ${messageOf(error)}`));
  }

  warn(text: string): void {
    this.#around.warn(text);
  }

  /** The host's rules can be asked only within a call, through its `Shell`. */
  ask(): Promise<string> {
    return Promise.reject(new Error("No hook can be asked outside a call."));
  }

  protected hello(): Hello {
    return {
      ...{ agentDir: agentDir(), tempDir: tmpdir(), cwd: this.directory },
      ...{ host: this.hostName, pid: process.pid, agent: this.id, siblings: [] },
      ...{ session: this.id, anchors: [this.id], unattended: this.isChild, overrides: [] },
    };
  }
}
