// The order of one message's calls. A host runs them all at once, or else strictly one by one.
import { awaitReactions, EDITING_TOOLS } from "../conversation/edits.ts";
import type { Hub } from "../hub/hub.ts";

/** What a call is to the order: a change of files, a plain command, a job's start, another tool of ours, or none. */
export type Role = "edit" | "command" | "start" | "ours" | "foreign";

/** The earlier calls that the one at `at` must wait for. */
export function predecessors(roles: Role[], at: number): number[] {
  const role = roles[at];
  // Consecutive starts begin together.
  const end = role === "start" ? roles.slice(0, at).findLastIndex((other) => other !== "start") + 1 : at;
  const waitsFor = (other: Role): boolean =>
    role === "start" || role === "ours" || other === "edit" || other === "start" || other === "ours";
  return roles.slice(0, end).flatMap((other, index) => (waitsFor(other) ? index : []));
}

export interface ToolCall {
  id: string;
  name: string;
  arguments?: { name?: unknown };
}

interface Step {
  id: string;
  name: string;
  role: Role;
  /** The name that a start gives its job. */
  jobName: string | undefined;
  /** With the job that it has started, if any. */
  launched: PromiseWithResolvers<string | undefined>;
  done: PromiseWithResolvers<void>;
  /** The jobs that go on in its place, or that have kept it from acting. */
  unfinished: string[];
}

const plain = (name: unknown): string | undefined => (typeof name === "string" ? name.trim().toLowerCase() : undefined);

export class Batch {
  readonly #steps: Step[] = [];
  readonly #roleOf: (name: string) => Role;

  constructor(calls: ToolCall[], roleOf: (name: string) => Role) {
    this.#roleOf = roleOf;
    for (const call of calls) this.add(call);
  }

  /** For a host that runs each call as it arrives. */
  add({ id, name, arguments: args }: ToolCall): void {
    this.#steps.push({
      ...{ id, name, role: this.#roleOf(name), jobName: plain(args?.name), unfinished: [] },
      ...{ launched: Promise.withResolvers(), done: Promise.withResolvers() },
    });
  }

  #at(id: string): number {
    return this.#steps.findIndex((step) => step.id === id);
  }

  /** Of the calls that follow this one. */
  namesAfter(id: string): string[] {
    return this.#at(id) < 0 ? [] : this.names.slice(this.#at(id) + 1);
  }

  get names(): string[] {
    return this.#steps.map((step) => step.name);
  }

  /** The call has made this job. */
  launch(id: string, job: string): void {
    const step = this.#steps[this.#at(id)];
    if (step?.role === "command") step.unfinished.push(job);
    step?.launched.resolve(job);
  }

  finish(id: string): void {
    const step = this.#steps[this.#at(id)];
    step?.launched.resolve(undefined);
    step?.done.resolve();
  }

  #before(id: string): Step[] {
    const roles = this.#steps.map((step) => step.role);
    return this.#at(id) < 0 ? [] : predecessors(roles, this.#at(id)).flatMap((at) => this.#steps[at] ?? []);
  }

  /** Resolves once the calls that it follows have come back. For a script's call, `id` is the script's. */
  async turnOf(id: string, signal: AbortSignal | undefined): Promise<void> {
    // Esc ends the earlier calls too.
    const earlier = await Promise.all(this.#before(id).map((step) => step.done.promise));
    if (earlier.length > 0 && signal?.aborted) throw new Error("Operation aborted");
  }

  /** Resolves once every earlier call has come back, the starts next to this one too. */
  async allBefore(id: string): Promise<void> {
    await Promise.all(this.#steps.slice(0, Math.max(0, this.#at(id))).map((step) => step.done.promise));
  }

  /** The jobs that those calls have left, and that `goOn`. Later calls then follow them too. */
  unfinishedBefore(id: string, goOn: (job: string) => boolean): string[] {
    const jobs = [...new Set(this.#before(id).flatMap((step) => step.unfinished))].filter(goOn);
    this.#steps[this.#at(id)]?.unfinished.push(...jobs);
    return jobs;
  }

  /** Resolves once the starts before it have their jobs, with `after` bound to this message's job of that name. */
  async bind(id: string, after: string | undefined): Promise<string | undefined> {
    const starts = this.#steps.filter((step) => step.role === "start");
    const at = starts.findIndex((step) => step.id === id);
    if (at < 0) return after;
    const jobs = await Promise.all(starts.slice(0, at).map((step) => step.launched.promise));
    for (const suffix of ["", ":ready"]) {
      const isMeant = ({ jobName }: Step): boolean => jobName !== undefined && jobName + suffix === plain(after);
      const earlier = starts.slice(0, at).findLastIndex(isMeant);
      if (jobs[earlier]) return jobs[earlier] + suffix;
      if (earlier >= 0) throw new Error("Nothing was started, since the job that it is to follow did not start.");
      if (starts.slice(at + 1).some(isMeant))
        throw new Error(
          "Nothing was started: the job that it is to follow comes later in this message. Put that first.",
        );
    }
    return after;
  }
}

/** Follows the model's messages. */
export class Order {
  /** Set by the tools, which know their roles. */
  roleOf: (name: string) => Role | undefined = () => undefined;
  batch = new Batch([], () => "foreign");
  readonly #hub: Hub;

  constructor(hub: Hub) {
    this.#hub = hub;
  }

  begin(calls: ToolCall[]): void {
    const shell = this.#hub.vocabulary().shell ?? "bash";
    const hostRole = (name: string): Role =>
      EDITING_TOOLS.includes(name) ? "edit" : name === shell ? "command" : "foreign";
    this.batch = new Batch(calls, (name) => this.roleOf(name) ?? hostRole(name));
  }

  #outermost(callId: string): string {
    const parent = this.#hub.parentCalls.get(callId);
    return parent === undefined ? callId : this.#outermost(parent);
  }

  /** Resolves once the calls before it are over, and the jobs have settled after their edits. */
  async turnOf(callId: string, signal: AbortSignal | undefined): Promise<void> {
    await this.batch.turnOf(this.#outermost(callId), signal);
    if ((await awaitReactions(this.#hub, signal)) && signal?.aborted) throw new Error("Operation aborted");
  }

  /** The jobs of earlier calls that have come back unfinished. A ready server is finished, and so is `target`. */
  unfinishedBefore(callId: string, target?: string): string[] {
    return this.batch.unfinishedBefore(this.#outermost(callId), (id) => {
      const job = this.#hub.jobs.get(id);
      return job !== undefined && id !== target && !job.endedAt && job.state !== "ready";
    });
  }

  /** What a start is to wait for: the job that it names, or else the one that it follows. */
  async conditionOf(callId: string, after: string | undefined): Promise<string | undefined> {
    const [bound, jobs] = [await this.batch.bind(callId, after), this.unfinishedBefore(callId)];
    // A start of this message has been queued behind them itself.
    if (bound === after && jobs.some((job) => job !== (after ?? jobs[0]))) throw notMade(jobs);
    return bound ?? jobs[0];
  }

  ensureMayAct(callId: string, target?: string): void {
    const jobs = this.unfinishedBefore(callId, target);
    if (jobs.length > 0) throw notMade(jobs);
  }
}

const notMade = (jobs: string[]): Error =>
  new Error(
    `This call was not made, since it follows ${jobs.join(" and ")}, which has not finished. Make it again if you still want it.`,
  );
