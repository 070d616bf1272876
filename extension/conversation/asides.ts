// What joins a request that is made anyway, and never causes one.
import type { JobView, Receipt } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { ASIDE, type AsideDetails, incidentKey } from "../session/ledger.ts";
import { FORMAT } from "../session/results.ts";
import type { Note } from "./news.ts";

const ALERTS = { count: 3, withinMs: 30_000 };

interface Occasion {
  /** The receipts of a notice that goes with the same request. */
  follows: Receipt[] | undefined;
  signal?: AbortSignal | undefined;
}

export class Asides {
  readonly #hub: Hub;
  #alerts: { job: string; at: number }[] = [];

  constructor(hub: Hub) {
    this.#hub = hub;
  }

  /** Whatever goes wrong here, the request goes on, and the next one tries again. */
  gather(occasion: Occasion): Promise<Note<AsideDetails> | undefined> {
    return this.#gather(occasion).catch(() => undefined);
  }

  async #gather({ follows, signal }: Occasion): Promise<Note<AsideDetails> | undefined> {
    const hub = this.#hub;
    const jobs = [...hub.jobs.values()].filter((job) => hub.isOnBranch(job));
    const idsOf = (counts: (job: JobView) => unknown): string[] => jobs.filter(counts).map((job) => job.id);
    this.#alerts = this.#alerts.filter(({ at }) => performance.now() - at < ALERTS.withinMs);
    const mayAlert = (job: JobView): boolean =>
      hub.settings.alerts && this.#alerts.filter((alert) => alert.job === job.id).length < ALERTS.count;
    // Whoever started a service, the model may be the cause of its crash.
    const hasCrashed = (job: JobView): boolean =>
      job.crashes > 0 && !job.endedAt && !hub.ledger.told.has(incidentKey(job.key, `restart:${job.crashes}`));
    const isUnheard = (job: JobView): boolean => job.byPerson || hub.unheardStarts.has(job.id);
    const wanted = {
      starts: idsOf((job) => isUnheard(job) && !job.endedAt && !hub.ledger.told.has(incidentKey(job.key, "start"))),
      reactions: [...hub.jobs.values()].flatMap((job) =>
        hasCrashed(job) || (job.followsEdit && hub.settings.alerts) ? job.id : [],
      ),
      errors: idsOf((job) => job.serves && hub.policyOf(job) !== "silent" && mayAlert(job)),
      // Those of a job that has ended go with its notice, if it gets one.
      matches: idsOf((job) => job.watches && (!job.endedAt || hub.policyOf(job) === "silent")),
    };
    if (Object.values(wanted).every((ids) => ids.length === 0)) return undefined;
    const aside = await hub.request("aside", wanted, { follows, signal });
    if (!aside) return undefined;
    const { telling, lines, alerted } = aside;
    this.#alerts.push(...alerted.map((job) => ({ job, at: performance.now() })));
    const details = { format: FORMAT, lines, receipts: telling.receipts };
    return { customType: ASIDE, content: telling.text, display: lines.length > 0, details };
  }
}
