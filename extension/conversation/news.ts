// What there is to tell on the active branch, and the note that tells it.
import type { Audience, JobView, Redacted } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { incidentKey, NOTICE, type NoticeDetails } from "../session/ledger.ts";
import { FORMAT } from "../session/results.ts";
import { runtimeOf } from "../text.ts";
import { Matches } from "./matches.ts";
import type { News } from "./outbox.ts";
import type { Waits } from "./waits.ts";

export interface Note<Details = NoticeDetails> {
  customType: string;
  content: Redacted;
  display: boolean;
  details: Details;
}

export class Notices {
  readonly #hub: Hub;
  readonly #waits: Waits;
  readonly #matches: Matches;

  constructor(hub: Hub, waits: Waits) {
    this.#hub = hub;
    this.#waits = waits;
    this.#matches = new Matches(hub);
  }

  /** What a job's end does, or would do. `undefined` if this branch is not told of it. */
  #urgeOf(job: JobView): News["urge"] | "silent" | undefined {
    const { ledger } = this.#hub;
    if (ledger.told.has(job.key)) return undefined;
    if (ledger.waits.some((wait) => wait.job?.key === job.key)) return "awaited";
    if (!this.#hub.isOnBranch(job)) return undefined;
    const policy = this.#hub.policyOf(job);
    const isExpected = job.stoppedBy === "user" || job.killedByModel || job.byPerson || job.restarts;
    return policy === "silent" ? policy : policy === "wake" && !isExpected ? policy : "none";
  }

  #ended(): JobView[] {
    return [...this.#hub.jobs.values()].filter((job) => job.endedAt);
  }

  #incidents(): { job: JobView; name: string }[] {
    return [...this.#hub.jobs.values()].flatMap((job) => {
      const name = incidentKey(job.key, job.incident?.name ?? "");
      if (!job.incident || this.#hub.ledger.told.has(name)) return [];
      const wait = this.#waits.settledOn(job.key);
      const isNewsTo: Record<Audience, boolean> = {
        always: true,
        waiting: wait !== undefined,
        waitingForReady: wait?.until === "ready",
        waitingForEnd: wait !== undefined && !wait.until,
        unattended: this.#hub.staysForJobs && job.finite && !wait,
      };
      return isNewsTo[job.incident.audience] ? { job, name } : [];
    });
  }

  /** Where a request follows anyway, matches are left to an aside. */
  news(requestFollows: boolean): News[] {
    const ofJobs = [...this.#incidents(), ...this.#ended().map((job) => ({ job, name: job.key }))].flatMap(
      ({ job, name }) => {
        const urge = this.#urgeOf(job);
        return urge && urge !== "silent" ? { name, urge } : [];
      },
    );
    const waits = this.#waits
      .results()
      .map(({ wait, isStale }): News => ({ name: wait.id, urge: isStale ? "none" : "awaited" }));
    const matches = this.#matches.due().map(({ name }): News => ({ name, urge: "wake" }));
    return [...ofJobs, ...waits, ...(requestFollows ? [] : matches)];
  }

  /** Whether a job runs that is bound to end, and to wake the model then. */
  expectsMore(): boolean {
    const isKnownToStay = ({ key, incident, state }: JobView): boolean =>
      incident !== null && state !== "silent" && this.#hub.ledger.told.has(incidentKey(key, incident.name));
    const wakes = (job: JobView): boolean => ["wake", "awaited"].includes(this.#urgeOf(job) ?? "");
    return [...this.#hub.jobs.values()].some((job) => !job.endedAt && job.finite && !isKnownToStay(job) && wakes(job));
  }

  /** Gives silent endings their receipt, and lets the store know what has been told. */
  recordTold(): void {
    const hub = this.#hub;
    const silent = this.#ended().filter((job) => this.#urgeOf(job) === "silent");
    if (silent.length > 0) hub.settle({ keys: silent.map((job) => job.key) });
    if (hub.changesUnderWay > 0) return;
    const told = this.#ended().filter((job) => !job.told && hub.ledger.told.has(job.key));
    for (const job of told) job.told = true;
    if (told.length > 0) hub.request("mark", { seen: [], told: told.map((job) => job.id) }).catch(() => {});
  }

  /** The note, and those of `names` that fit in it. */
  async compose(names: string[]): Promise<{ note?: Note; names: string[] }> {
    const wanted = new Set(names);
    const endings = this.#ended().filter((job) => wanted.has(job.key));
    const over = this.#waits.results().filter(({ wait }) => wanted.has(wait.id));
    const troubled = this.#incidents().filter(({ name }) => wanted.has(name));
    const matched = this.#matches.due().filter(({ name }) => wanted.has(name));
    const notice = await this.#hub.request("notice", {
      endings: endings.map((job) => job.id),
      waits: over.map(({ wait, met }) => ({ ...wait, job: wait.job?.id, met })),
      incidents: troubled.map(({ job }) => job.id),
      matches: matched.map(({ job }) => job.id),
    });
    const { matches, incidents: stalls } = notice;
    if (endings.length + over.length + stalls.length + matches.length === 0) {
      if (matched.length === 0) throw new Error("There is nothing to tell any more.");
      for (const { job } of matched) this.#matches.dismiss(job);
      return { names: [] };
    }
    const jobs = endings.slice(0, notice.endings.length).map((job, at) => {
      const [{ id, key, status, label }, cause] = [job, notice.endings[at] ?? undefined];
      return { id, key, status, label, outcome: job.outcome ?? "", runtimeMs: runtimeOf(job), cause };
    });
    const waits = over
      .slice(0, notice.waits.length)
      .map(({ wait, met }, at) => ({ id: wait.id, ranOut: !met, summary: notice.waits[at] ?? "" }));
    const details: NoticeDetails = { format: FORMAT, jobs, waits, stalls, matches, receipts: notice.telling.receipts };
    return {
      note: { customType: NOTICE, content: notice.telling.text, display: true, details },
      names: [
        ...jobs.map((job) => job.key),
        ...waits.map((wait) => wait.id),
        ...stalls.map(({ key, name }) => incidentKey(key, name)),
        ...matched.map(({ name }) => name),
      ],
    };
  }
}
