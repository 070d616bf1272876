// What the model is told without being asked: how handoffs work, and after a compaction, which jobs run.
import type { Redacted } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";
import { REMINDER } from "../session/ledger.ts";
import { FORMAT } from "../session/results.ts";

export class Guidance {
  readonly #hub: Hub;
  #known: { basis: string; text: Redacted | null } | undefined;

  constructor(hub: Hub) {
    this.#hub = hub;
  }

  /** Every wake passes here, so the engine is asked only when its answer could differ. */
  async text(): Promise<Redacted | null> {
    const basis = JSON.stringify([this.#hub.settings, this.#hub.vocabulary()]);
    if (this.#known?.basis !== basis) this.#known = { basis, text: await this.#hub.request("guidance", {}) };
    return this.#known.text;
  }

  /** At a prompt, since the project may have declared other services. */
  forget(): undefined {
    this.#known = undefined;
  }

  /** Frozen here, so that later requests keep their cached prefix. */
  async remind(): Promise<void> {
    const hub = this.#hub;
    const jobs = hub.jobList().filter((job) => !job.hidden && hub.ledger.anchors.has(job.anchor ?? ""));
    const text = await hub.request("reminder", { jobs: jobs.map((job) => job.id) });
    if (text) hub.record(REMINDER, { format: FORMAT, text });
  }
}
