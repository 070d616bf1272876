// OpenCode's own `shell` runs every command, so that its rules, its live output and its results stay. Only its shell is
// swapped, for `bg-handoff -c`, which connects here; the engine then runs the command, and this passes the output back.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { EngineFault } from "../engine/client.ts";
import type { JobView, Run, RunOutcome } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { tickets } from "../hub/socket.ts";
import type { Result } from "../session/results.ts";
import { messageOf } from "../text.ts";
import { askingThrough, jobResult, type Shell } from "../tools/shell.ts";
import { StandIn } from "../tools/stand-in.ts";
import type { ShellInput, ToolContext, ToolResult } from "./api.ts";
import type { Session } from "./session.ts";
import { type Native, Swap } from "./swap.ts";

const SIGTERM = 15;

/** It is told of the error with which the host's rules or a plugin have refused the command. */
type JobShell = Shell & { refusal: unknown };

function endOf(hub: Hub, id: string, signal: AbortSignal): Promise<JobView | undefined> {
  const { promise, resolve } = Promise.withResolvers<JobView | undefined>();
  const check = (): void => {
    const job = hub.jobs.get(id);
    if (!job || job.endedAt || signal.aborted || hub.hasEnded) resolve(job);
  };
  const [ignoreChanges, ignoreEnd] = [hub.onChange(check), hub.onEnd(check)];
  signal.addEventListener("abort", check);
  check();
  return promise.finally(ignoreChanges).finally(ignoreEnd);
}

/** One command, from the host's call to the engine and back. */
export class Command {
  readonly #session: Session;
  readonly #run: Pick<Run, "job" | "written" | "wait" | "takesDigest" | "streams" | "timeoutSeconds">;
  /** That of the job tool which starts it, if one does. A restart may have to ask it for leave to stop a job. */
  readonly #shell: JobShell | undefined;
  readonly #swap = new Swap();
  /** The engine has failed before it started the command. */
  #isUnrun = false;
  #outcome: RunOutcome | undefined;
  #error: Error | undefined;
  /** The host's own key has moved it to the host's background, and the host will tell its end. */
  #isTheHosts = false;

  constructor(
    session: Session,
    { timeout, ...how }: Pick<Run, "job" | "written" | "wait"> & { timeout?: number },
    shell?: JobShell,
  ) {
    this.#session = session;
    this.#shell = shell;
    this.#run = { ...how, takesDigest: how.wait, streams: true, timeoutSeconds: timeout ? timeout / 1000 : undefined };
  }

  get #caller(): Run["caller"] {
    return this.#session.hub.unattended ? "unattended" : "model";
  }

  /** The host's result, or ours in its place. */
  async run(native: Native, input: ShellInput, context: ToolContext): Promise<{ theirs: ToolResult; ours?: Result }> {
    const [session, ticket] = [this.#session, randomUUID()];
    tickets.set(ticket, (socket) => {
      tickets.delete(ticket);
      this.#serve(new StandIn(socket)).catch(() => socket.destroy());
    });
    const theirs = await this.#swap.call(native, input, context, ticket, this.#run.job !== undefined).catch((error) => {
      tickets.delete(ticket);
      if (this.#shell) this.#shell.refusal = error;
      throw error;
    });
    if (this.#isUnrun) return { theirs: await native(input, context) };
    this.#isTheHosts = theirs.metadata?.status === "running" && !this.#outcome;
    if (this.#isTheHosts) return { theirs };
    tickets.delete(ticket);
    if (this.#error) throw this.#error;
    const outcome = this.#outcome;
    if (outcome?.kind === "job") {
      const start = { call: context.id, mayWait: true, signal: context.signal };
      return { theirs, ours: await jobResult(session, outcome, { caller: this.#caller, job: this.#run.job }, start) };
    }
    const text = (text: string): ToolResult["content"] => [{ type: "text", text }];
    const [output, ...status] = theirs.content;
    const content = [
      ...(outcome?.digest ? text(outcome.digest) : output ? [output] : []),
      ...(outcome?.note ? text(outcome.note) : []),
      ...status,
    ];
    return { theirs: { ...theirs, content } };
  }

  async #serve(standIn: StandIn): Promise<void> {
    const { hub } = this.#session;
    const { wanted } = this.#swap;
    const { stopped, output } = standIn;
    if (!wanted) return standIn.end("declined");
    this.#session.shellSetup = this.#swap.setup;

    const run: Run = { ...this.#run, ...wanted, caller: this.#caller, anchor: hub.id, steered: hub.isSteered };
    let outcome: RunOutcome;
    try {
      const asking = this.#shell && { ask: askingThrough(hub, this.#shell) };
      outcome = await hub.request("run", run, { signal: stopped, onProgress: output.addSnapshot, ...asking });
    } catch (error) {
      if (error instanceof EngineFault && !error.started && !run.job && !stopped.aborted) {
        hub.warn(`bg-handoff failed: ${error.message}. While it does, nothing is handed off.`);
        // A call of its own gives it the host's limit again.
        this.#isUnrun = !this.#isTheHosts;
        return standIn.end(this.#isUnrun ? { code: 1 } : "declined");
      }
      if (!stopped.aborted)
        this.#error =
          error instanceof EngineFault ? new Error(`bg-handoff failed: ${error.message}.`) : (error as Error);
      if (this.#isTheHosts) await standIn.print(messageOf(error));
      return standIn.end({ code: 1 });
    }
    this.#outcome = outcome;
    if (outcome.kind === "job")
      return standIn.end({ code: this.#isTheHosts ? await this.#follow(outcome.id, standIn) : 0 });

    output.addSnapshot(outcome.snapshot);
    await output.finish();
    // The host has saved the whole output itself.
    const file = outcome.digest || outcome.leftovers ? null : outcome.snapshot.fullOutputPath;
    if (file) rm(file, { force: true }).catch(() => {});
    // The host's timer for the same limit began first, and its words for a timeout stay.
    if (outcome.timedOut && !stopped.aborted && !this.#isTheHosts) await once(stopped, "abort");
    const hasExited = outcome.signal === null && outcome.exitCode !== null;
    await standIn.end(hasExited ? { code: outcome.exitCode ?? 1 } : { signal: outcome.signal ?? SIGTERM });
  }

  /** Stays for a job whose end the host tells, and gives it what our notice would have held. Returns its exit code. */
  async #follow(id: string, standIn: StandIn): Promise<number> {
    const { hub } = this.#session;
    hub.settle({ keys: [hub.jobs.get(id)?.key ?? ""] });
    await standIn.print(`\n[It goes on as job ${id}.]\n`);
    const job = await endOf(hub, id, standIn.stopped);
    if (!job?.endedAt && standIn.stopped.aborted) await hub.request("stop", { job: id, by: "user" });
    const notice = await hub.request("notice", { endings: [id], waits: [], incidents: [], matches: [] });
    await standIn.print(notice.telling.text);
    return (await hub.request("describe", { jobs: [id] }))[0]?.exitCode ?? 1;
  }
}
