// The event bus of pi-background-tasks, over which other extensions ask about jobs, start them and stop them.
import { setTimeout as delay } from "node:timers/promises";
import type { Description, JobView, Redacted, Slice, Status } from "../engine/protocol.ts";
import { echoed, type Sendable, words } from "../redacted.ts";
import { START } from "../session/ledger.ts";
import { FORMAT, startedJobOf } from "../session/results.ts";
import { messageOf, oneLine } from "../text.ts";
import { timeLimit } from "../tools/operations.ts";
import type { Parts } from "./tools/parts.ts";

const channel = (kind: string): string => `pi-background-tasks:${kind}:v1`;
const schema = (kind: "request" | "response" | "terminal"): Redacted => words`pi-background-tasks.extension-${kind}.v1`;

/** Callers wait about a second. */
const PATIENCE_MS = 600;
const REMEMBERED_IDS = 1000;
/** For each job of this process, whether its ending has been sent. It outlives reloads and changes of session. */
const ANNOUNCED = Symbol.for("bg-handoff/announced/v1");
const ABILITIES = ["run", "run_is_agent", "run_completion_trigger", "status", "logs", "logs_bounded", "kill"];

/** A field that doesn't apply is left out. */
type Task = Partial<Description> & {
  status: Status;
  startTime: number;
  endTime: number | null;
  error: Redacted | null;
  notified: boolean;
  notifyOnCompletion: boolean;
  triggerOnCompletion: boolean;
};

type Outcome =
  | Record<string, number | boolean>
  | Task
  | undefined
  | { tasks: Task[] }
  | (Slice & { task: Task | undefined; path: Redacted | undefined; tail: boolean })
  | { task: Task | undefined; message: Redacted };

type Payload = Record<string, unknown>;
const KINDS = {
  text: (value: unknown): boolean => typeof value === "string" && value.trim() !== "",
  boolean: (value: unknown): boolean => typeof value === "boolean",
  "number above 0": (value: unknown): boolean => typeof value === "number" && value > 0,
};
/** A name that ends in `?` is optional. */
type Fields = Record<string, keyof typeof KINDS>;

function checked(payload: unknown, fields: Fields): Payload {
  if (typeof payload !== "object" || !payload || Array.isArray(payload)) throw new Error("payload must be an object.");
  const unknown = Object.keys(payload).find((name) => !Object.hasOwn(fields, name) && !fields[`${name}?`]);
  if (unknown) throw new Error(`payload has the unknown field ${unknown}.`);
  for (const [field, kind] of Object.entries(fields)) {
    const name = field.replace("?", "");
    const value = (payload as Payload)[name];
    if (!KINDS[kind](value) && (value !== undefined || name === field)) throw new Error(`${name} must be a ${kind}.`);
  }
  return payload as Payload;
}

export function registerBus({ hub, bash }: Parts): void {
  const { events } = hub.pi;
  const requestIds = new Set<string>();
  const shared = globalThis as { [ANNOUNCED]?: Map<string, boolean> };
  shared[ANNOUNCED] ??= new Map();
  const announced = shared[ANNOUNCED];
  /** Described at their end, since they may be cleared away before they can be announced. */
  const ended = new Map<string, Promise<Task | undefined>>();
  const ours = (): JobView[] => hub.jobList().filter((job) => !job.foreign && !job.hidden);

  /** Another owner of the bus would run each request too. Pi's tools can't be asked for while extensions load. */
  function isOff(): boolean {
    try {
      return hub.hasRival();
    } catch {
      return hub.hasEnded;
    }
  }

  function emit<Frame>(kind: "response" | "terminal", frame: Frame & Sendable<Frame>): void {
    events.emit(channel(kind), frame);
  }

  /** A gate's reason may quote a command. With no engine, nothing can say what is safe to send. */
  async function redactError(error: unknown): Promise<Redacted> {
    await hub.ready();
    const text = oneLine(messageOf(error));
    return hub.request("redact", { text }).catch(() => words`bg-handoff is off, or no session is open.`);
  }

  async function tasksOf(jobs: JobView[]): Promise<Task[]> {
    const descriptions = await hub.request("describe", { jobs: jobs.map((job) => job.id) });
    return descriptions.flatMap((description) => {
      const job = hub.jobs.get(description.id);
      if (!job) return [];
      const task: Task = {
        ...description,
        status: job.status === "queued" ? "running" : job.status,
        startTime: job.startedAt,
        endTime: job.endedAt,
        error: job.status === "completed" ? null : job.outcome,
        notified: hub.ledger.told.has(job.key) && hub.policyOf(job) !== "silent",
        notifyOnCompletion: hub.policyOf(job) !== "silent",
        triggerOnCompletion: hub.policyOf(job) === "wake",
      };
      return [Object.fromEntries(Object.entries(task).filter(([, value]) => value !== null)) as Task];
    });
  }

  const taskOf = async (job: JobView): Promise<Task | undefined> => (await tasksOf([job]))[0];

  const named = (id: unknown): Promise<JobView> => hub.lookup(String(id), { toChange: true });

  async function run({ name, command, isAgent, ...rest }: Payload): Promise<Outcome> {
    // Until then, a sandbox may yet take `bash`.
    if (!hub.hasMetOthers) await delay(PATIENCE_MS / 2).then(() => hub.ready());
    const refusal = hub.hasMetOthers ? bash.refusal() : "Pi is still starting, so nothing was started.";
    if (refusal || !hub.ctx) throw new Error(refusal);
    const policy = rest.notifyOnCompletion ? (rest.triggerOnCompletion ? "wake" : "notify") : "silent";
    const input = { command: String(command), timeout: timeLimit("timeoutSeconds", rest.timeoutSeconds as number) };
    const job = { name: String(name), isAgent: Boolean(isAgent), policy } as const;
    const started = await hub.withGates(async (gates) => {
      const blocked = hub.hooks ? await gates.objectionToRun(input) : "Other extensions' gates can't be asked.";
      if (blocked || !hub.ctx) throw new Error(blocked ?? "No session is open.");
      hub.pi.appendEntry(START, { format: FORMAT });
      const id = startedJobOf(await bash.run(input, hub.ctx, { job, by: "script" }));
      if (id) gates.noteStart(id);
      return id;
    });
    return taskOf(await named(started));
  }

  async function logs({ taskId, maxBytes = Infinity, tail = true }: Payload): Promise<Outcome> {
    const [job, bytes] = [await named(taskId), Math.min(Math.ceil(Number(maxBytes)), 2 ** 30)];
    const slice = await hub.request("slice", { job: job.id, bytes, fromEnd: Boolean(tail) });
    const task = await taskOf(job);
    return { task, path: task?.outputPath, ...slice, tail: Boolean(tail) };
  }

  async function kill({ taskId }: Payload): Promise<Outcome> {
    const job = await named(taskId);
    const stopped = hub.request("stop", { job: job.id, by: "system" }).then((reply) => reply.telling.text);
    const message = await Promise.race([
      stopped,
      delay(PATIENCE_MS, words`j${Number(job.id.slice(1))} is being stopped.`),
    ]);
    return { task: await taskOf(job), message };
  }

  const flags = { isAgent: "boolean", notifyOnCompletion: "boolean", triggerOnCompletion: "boolean" } as const;
  const operations = new Map<unknown, [Fields, (payload: Payload) => Outcome | Promise<Outcome>]>([
    ["capabilities", [{}, () => ({ api_version: 1, ...Object.fromEntries(ABILITIES.map((name) => [name, true])) })]],
    ["run", [{ name: "text", command: "text", ...flags, "timeoutSeconds?": "number above 0" }, run]],
    [
      "status",
      [
        { "taskId?": "text" },
        async ({ taskId }) => ({ tasks: await tasksOf(taskId ? [await named(taskId)] : ours()) }),
      ],
    ],
    ["logs", [{ taskId: "text", "maxBytes?": "number above 0", "tail?": "boolean" }, logs]],
    ["kill", [{ taskId: "text" }, kill]],
  ]);

  async function resultFor({ schema_version, request_id: id, operation, payload }: Payload): Promise<Outcome> {
    const [fields, act] = operations.get(operation) ?? [];
    if (schema_version !== schema("request")) throw new Error(`schema_version must be ${schema("request")}.`);
    if (typeof id !== "string" || !id) throw new Error("request_id must be a text.");
    if (!fields || !act) throw new Error(`operation must be one of ${[...operations.keys()].join(", ")}.`);
    if (requestIds.has(id)) throw new Error("This request_id has been used before.");
    if (requestIds.add(id).size > REMEMBERED_IDS) requestIds.delete(requestIds.values().next().value ?? "");
    const args = checked(payload, fields);
    await hub.ready();
    if (!hub.ctx) throw new Error(hub.unavailable ?? "No session is open.");
    return act(args);
  }

  const stopListening = events.on(channel("request"), async (frame) => {
    if (isOff()) return;
    const request = Object(frame) as Payload;
    const [request_id, operation] = [request.request_id, request.operation].map((it) =>
      KINDS.text(it) ? echoed(String(it)) : words`malformed`,
    );
    const weight = Number(operation === "run" || operation === "kill");
    hub.changesUnderWay += weight;
    const outcome = await resultFor(request).then(
      (result) => ({ ok: true, result }),
      async (error) => ({ ok: false, error: await redactError(error) }),
    );
    hub.changesUnderWay -= weight;
    if (hub.hasEnded) return;
    emit("response", { schema_version: schema("response"), request_id, operation, ...outcome });
    if (weight) hub.changed();
  });
  hub.onEnd(stopListening);

  hub.onOpen(() => {
    for (const job of ours()) if (job.told && !announced.has(job.key)) announced.set(job.key, true);
  });
  hub.onChange(async () => {
    if (isOff()) return;
    for (const job of ours().filter(({ key }) => !announced.get(key) && !ended.has(key))) {
      announced.set(job.key, false);
      if (job.endedAt)
        ended.set(
          job.key,
          taskOf(job).catch(() => undefined),
        );
    }
    for (const [key, described] of ended) {
      const task = await described;
      if (hub.changesUnderWay > 0 || hub.hasEnded) return;
      if (!ended.delete(key) || !task) continue;
      announced.set(key, true);
      emit("terminal", { schema_version: schema("terminal"), task });
    }
  });
}
