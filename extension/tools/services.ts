// The model's start of a declared service, with what that needs.
import type { JobOptions, Started, Step } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { joined, words } from "../redacted.ts";
import { type Result, resultOf } from "../session/results.ts";
import { messageOf } from "../text.ts";
import { type Call, ensureMayStop, start } from "./operations.ts";
import type { Shell } from "./shell.ts";

/** The name of the service that a start means, if it means one. */
export async function serviceMeantBy(
  hub: Hub,
  name: string | undefined,
  command: string | undefined,
): Promise<string | null> {
  const mayBeService = name || !command?.trim().includes(" ");
  return mayBeService ? hub.request("serviceOf", { name: name ?? null, command: command ?? null }) : null;
}

/** The service that the start means, or else its command. */
export async function startServiceOrCommand(
  call: Call,
  command: string | undefined,
  timeout: number | undefined,
  job: JobOptions,
): Promise<Result> {
  const service = await serviceMeantBy(call.hub, job.name, command);
  return service ? startService(call, service, timeout, job) : start(call, command, timeout, job);
}

/** Gates see the line that sets its directory and variables by itself, and then before its command. */
async function ensurePlaceIsAllowed({ setup, key, command, job }: Step, shell: Shell): Promise<void> {
  if (!setup) return;
  const objection =
    (await shell.objectionTo({ kind: "gate", command: setup, typing: null })) ||
    (await shell.objectionTo({ kind: "context", context: `${setup} && `, command, key, typing: null }));
  // A gate's reason may quote a secret of the project's file.
  if (!objection) return;
  const subject = `the command, .env, cwd or env of ${job.name}`;
  throw new Error(`Nothing was started: ${subject} is not allowed, or a gate changes it.`);
}

/** Each real command passes the gates, and so does what sets its directory and variables, which can run code too. */
async function startService(call: Call, name: string, timeout: number | undefined, asked: JobOptions): Promise<Result> {
  const { hub, shell, order, id, signal } = call;
  const steps = await hub.request("planUp", { names: [name], restart: asked.restart === true });
  for (const step of steps) {
    await ensurePlaceIsAllowed(step, shell);
    const replaced = step.job.replaces && (await hub.lookup(step.job.replaces));
    if (replaced) await ensureMayStop(call, replaced.id);
  }
  for (const step of steps) {
    const { detach, watch, after, policy } = asked;
    const own = step.job.name === name ? { watch, after, policy } : {};
    const input = { command: step.command, ...(timeout && step.job.name === name && { timeout }) };
    try {
      await shell.startJob(input, { ...step.job, ...own, detach: detach || step.job.detach });
    } catch (error) {
      // A gate's reason may quote the command, which the model has not written.
      if (!hub.redacts) throw error;
      throw new Error(await hub.request("redact", { text: messageOf(error) }));
    }
  }
  const reply = await hub.request("awaitUp", { names: [name] }, { signal });
  const job = (reply.data as Started).job_id;
  order.batch.launch(id, job);
  const fate =
    steps.length > 0 && !reply.isNews && !hub.jobs.get(job)?.detached
      ? words`What you start stops when ${hub.hostName} quits.`
      : words``;
  return resultOf({ ...reply, telling: { ...reply.telling, text: joined([reply.telling.text, fate], "\n") } }, job);
}
