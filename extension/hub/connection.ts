// Keeps an engine running, and a mirror of its jobs.
import { buildAdvice, findBinary } from "../engine/binary.js";
import { type Args, EngineClient, EngineFault, type Op, type RequestOptions } from "../engine/client.ts";
import { PROTOCOL } from "../engine/constants.ts";
import type { Answers, Greeting, Hello, JobView, Receipt, ShutdownReason } from "../engine/protocol.ts";
import { messageOf } from "../text.ts";

const HELLO_DEADLINE_MS = 10_000;
const SHUTDOWN_DEADLINE_MS = 8000;
const MAX_RESTART_DELAY_MS = 30_000;
/** An engine that lasted this long did not die of its own start. */
const HEALTHY_UPTIME_MS = 2000;

export interface Session {
  hello(): Hello;
  /** The same list for as long as it only grows. */
  receipts(): Receipt[];
  receiptsUnderWay(): Receipt[];
  changed(): void;
}

interface Engine {
  client: EngineClient;
  /** How much of which list of receipts it has. */
  has: { receipts: Receipt[]; count: number };
}

export class Connection {
  greeting: Greeting | undefined;
  jobs = new Map<string, JobView>();
  readonly #session: Session;
  #engine: Promise<Engine> | undefined;
  #isClosed = false;
  /** The last engine that failed to start did run, and said why. */
  #hasAnswered = false;
  #restartDelay = 0;
  #restartTimer: NodeJS.Timeout | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Fails with what to tell the person, for whom `doctor` runs the doctor. */
  async open(doctor: string): Promise<void> {
    findBinary();
    try {
      await this.#connect();
    } catch (error) {
      throw new Error(`${messageOf(error)}. ${this.#hasAnswered ? `${doctor} tells more.` : buildAdvice}`);
    }
  }

  async close(reason: ShutdownReason): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#restartTimer);
    try {
      const { client } = await this.#connect();
      await client.request("shutdown", { reason }, { deadlineMs: SHUTDOWN_DEADLINE_MS }).finally(() => client.close());
    } catch {
      // Keepers watch Pi themselves, and the next engine finds them.
    }
  }

  /** Starts a new engine if the last one has died. */
  async request<O extends Op>(op: O, args: Args<O>, options: RequestOptions): Promise<Answers[O]> {
    for (let attempt = 1; ; attempt++) {
      try {
        const engine = await this.#connect();
        const receipts = this.#session.receipts();
        const afresh = engine.has.receipts !== receipts;
        const added = receipts.slice(afresh ? 0 : engine.has.count);
        engine.has = { receipts, count: receipts.length };
        const update = { afresh, added, underWay: [...this.#session.receiptsUnderWay(), ...(options.follows ?? [])] };
        return await engine.client.request(op, args, { ...options, receipts: update });
      } catch (error) {
        // Nothing is run or typed twice.
        const mayRepeat = error instanceof EngineFault && !error.started && op !== "input" && op !== "type";
        if (!mayRepeat || attempt === 2 || options.signal?.aborted || this.#isClosed) throw error;
      }
    }
  }

  #connect(): Promise<Engine> {
    this.#engine ??= this.#launch().catch((error) => {
      this.#engine = undefined;
      throw new EngineFault(messageOf(error));
    });
    return this.#engine;
  }

  async #launch(): Promise<Engine> {
    const jobs = new Map<string, JobView>();
    const [hello, startedAt] = [this.#session.hello(), performance.now()];
    const client = new EngineClient(
      findBinary(),
      (event) => {
        if (event.type === "job") jobs.set(event.job.id, event.job);
        else jobs.delete(event.job);
        this.#session.changed();
      },
      () => {
        if (this.jobs !== jobs) return;
        this.#engine = undefined;
        if (performance.now() - startedAt > HEALTHY_UPTIME_MS) this.#restartDelay = 0;
        this.#restartSoon();
      },
    );
    try {
      const greeting = await client.request("hello", hello, { deadlineMs: HELLO_DEADLINE_MS }).catch((error) => {
        this.#hasAnswered = !(error instanceof EngineFault);
        throw error;
      });
      if (greeting.protocol !== PROTOCOL) throw new Error("its engine was built from another version");
      [this.greeting, this.jobs] = [greeting, jobs];
    } catch (error) {
      client.close();
      throw error;
    }
    this.#session.changed();
    return { client, has: { receipts: [], count: 0 } };
  }

  /** Without an engine, no ending would be told. */
  #restartSoon(): void {
    clearTimeout(this.#restartTimer);
    if (this.#isClosed) return;
    this.#restartTimer = setTimeout(() => this.#connect().catch(() => this.#restartSoon()), this.#restartDelay).unref();
    this.#restartDelay = Math.min(this.#restartDelay * 2 + 50, MAX_RESTART_DELAY_MS);
  }
}
