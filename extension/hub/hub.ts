import { type Args, EngineFault, type HookAnswer, type Op, type RequestOptions } from "../engine/client.ts";
import type {
  Answers,
  Greeting,
  Hello,
  Hooks,
  JobView,
  Policy,
  Question,
  Receipt,
  Settings,
  ShutdownReason,
  Vocabulary,
} from "../engine/protocol.ts";
import { type Ledger, SETTLED, type Settled } from "../session/ledger.ts";
import { FORMAT, type Result, unnamedJobOf } from "../session/results.ts";
import { messageOf } from "../text.ts";
import { Connection } from "./connection.ts";

export type Guards = Omit<Hooks, "isForPerson">;

const FOR_PERSON: Hooks = {
  isForPerson: true,
  redacts: false,
  editsRequests: false,
  gates: false,
  gatesTakeContext: false,
  areOutOfReach: false,
  hasOtherShell: false,
};
/** Their answers are only drawn, or they pass on the person's keys. */
const FOR_THE_PERSON: Op[] = ["view", "find", "survey", "type"];

/** What every part shares for one conversation: its engine, and a mirror of that engine's jobs. A host adds the rest. */
export abstract class Hub {
  /** Why bg-handoff is off, if it is. */
  unavailable: string | undefined;
  /** A message of the person's waits for this turn to end. */
  isSteered = false;
  /** For each call of this turn that another tool made, that tool's call. */
  readonly parentCalls = new Map<string, string>();
  /** Those of this turn's results, which reach the session only when all its calls are done. */
  receiptsUnderWay: Receipt[] = [];
  /** The ids of the jobs whose start a hook has taken out of its result, so that it looks like an ending. */
  readonly unheardStarts = new Set<string>();
  /** Starts and stops on the event bus. Until each has its response, no ending is announced there and no job is let go. */
  changesUnderWay = 0;
  /** Set by the tools, which know which of them are active. */
  vocabulary: () => Vocabulary = () => ({});

  readonly #end = new AbortController();
  readonly #listeners = new Set<() => unknown>();
  readonly #connection = new Connection({
    hello: () => this.hello(),
    receipts: () => this.ledger.receipts,
    receiptsUnderWay: () => this.receiptsUnderWay,
    changed: () => this.changed(),
  });
  #opening: Promise<unknown> | undefined;
  #changeIsQueued = false;

  abstract readonly hostName: "Pi" | "OpenCode";
  protected abstract readonly doctorCommand: string;
  /** From a successful start to the end. */
  abstract get isOpen(): boolean;
  /** What the conversation, as it now stands, has been told. */
  abstract get ledger(): Ledger;
  /** No person waits, and only the last answer counts. */
  abstract get unattended(): boolean;
  /** What others have put between the shell and the model, for such a request. */
  protected abstract guardsFor(op: Op): Guards;
  /** Adds to the conversation what the model doesn't see. */
  abstract record(type: string, data: unknown): void;
  /** Tells the person. */
  abstract warn(text: string): void;
  /** Puts a question to those guards. */
  abstract ask(question: Question): Promise<HookAnswer>;
  protected abstract hello(): Hello;

  /** The run goes on for as long as a job is bound to end, since nobody would be there for its notice. */
  get staysForJobs(): boolean {
    return this.unattended;
  }

  get greeting(): Greeting | undefined {
    return this.#connection.greeting;
  }

  get hasEnded(): boolean {
    return this.#end.signal.aborted;
  }

  get jobs(): Map<string, JobView> {
    return this.#connection.jobs;
  }

  get settings(): Settings {
    if (!this.greeting) throw new Error(this.unavailable ?? "bg-handoff has not started.");
    return this.greeting.settings;
  }

  /** Whether other extensions have redactors that can be asked. */
  get redacts(): boolean {
    return this.guardsFor("redact").redacts;
  }

  /** Newest first. */
  jobList(): JobView[] {
    return [...this.jobs.values()].sort((a, b) => Number(b.id.slice(1)) - Number(a.id.slice(1)));
  }

  /** The job that an id or a name means. Another's job is changed only by its id. */
  async lookup(job: string, { byPerson = false, toChange = false } = {}): Promise<JobView> {
    const found = this.jobs.get(await this.request("lookup", { job, byPerson, toChange }));
    if (!found) throw new Error(`There is no job ${job} any more.`);
    return found;
  }

  /** Whether the active branch is the one to hear of it. */
  isOnBranch(job: JobView): boolean {
    return job.ours && !job.hidden && this.ledger.anchors.has(job.anchor ?? "");
  }

  policyOf(job: JobView): Policy {
    return job.policy ?? this.settings.policy;
  }

  /** Takes a result of ours, with its content as other extensions' hooks have left it. */
  noteIfUnheard(result: Pick<Result, "content" | "details">): void {
    const job = unnamedJobOf(result);
    if (job) this.unheardStarts.add(job);
  }

  /** For endings that need no notice, and waits that are called off. */
  settle(what: Partial<Omit<Settled, "format">>): void {
    this.record(SETTLED, { format: FORMAT, keys: [], receipts: [], ...what });
  }

  /** The person has sent a message for the run under way, so nothing holds that up any longer. */
  steer(): void {
    this.isSteered = true;
    this.request("hurry", { steering: true }).catch(() => {});
  }

  /** Starts the engine. Resolves to why that has failed, if it has. */
  protected connect(): Promise<string | undefined> {
    const opening = this.#connection.open(this.doctorCommand).then(() => undefined, messageOf);
    this.#opening = opening;
    return opening;
  }

  protected async end(reason: ShutdownReason): Promise<void> {
    this.#end.abort();
    if (this.#opening && !this.unavailable) await this.#connection.close(reason);
  }

  /** Ends it, if its host has dropped the conversation with no word. */
  endIfDisposed(): void {}

  /** For timers and the like. Returns how to stop listening. */
  onEnd(listener: () => void): () => void {
    this.#end.signal.addEventListener("abort", listener);
    return () => this.#end.signal.removeEventListener("abort", listener);
  }

  /** Unless it is `forPerson`, all output in its answer has passed the guards. */
  async request<O extends Op>(
    op: O,
    args: Args<O>,
    options: RequestOptions & { forPerson?: true } = {},
  ): Promise<Answers[O]> {
    if (!this.isOpen) throw new EngineFault(this.unavailable ?? "its session has ended");
    const isForPerson = options.forPerson || FOR_THE_PERSON.includes(op);
    const hooks = isForPerson ? FOR_PERSON : { ...this.guardsFor(op), isForPerson };
    const ask = (question: Question): Promise<HookAnswer> => this.ask(question);
    return this.#connection.request(op, args, { tools: this.vocabulary(), hooks, ask, ...options });
  }

  /** Called soon after jobs, waits or settings have changed. Returns how to stop listening. */
  onChange(listener: () => unknown): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  changed(): void {
    if (this.#changeIsQueued) return;
    this.#changeIsQueued = true;
    setImmediate(() => {
      this.#changeIsQueued = false;
      for (const listener of [...this.#listeners]) this.safely(listener);
    });
  }

  /** For timers and events, where an exception would take the host down. Does nothing once the session has ended. */
  async safely(work: () => unknown): Promise<void> {
    try {
      if (this.isOpen) await work();
    } catch (error) {
      this.endIfDisposed();
      if (this.isOpen && !(error instanceof EngineFault)) this.warn(`bg-handoff: ${messageOf(error)}`);
    }
  }
}
