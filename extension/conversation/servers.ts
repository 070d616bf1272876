import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub/hub.ts";

/** Finds the servers among jobs that no table knows, since print mode would wait for their end in vain. */
export class Servers {
  readonly #hub: Hub;
  /** For each job that is being watched, whether it has turned out to be one. */
  readonly #isServer = new Map<string, boolean>();
  #stop: AbortController | undefined;

  constructor(hub: Hub) {
    this.#hub = hub;
  }

  /** Those that are not known to be servers yet. They are watched from now on. */
  without(jobs: JobView[]): JobView[] {
    for (const { id } of jobs.filter((job) => job.mayServe && !this.#isServer.has(job.id))) {
      this.#isServer.set(id, false);
      this.#stop ??= new AbortController();
      this.#hub.request("watch", { job: id, until: "ready", steady: true }, { signal: this.#stop.signal }).then(
        (watched) => {
          this.#isServer.set(id, watched !== null);
          this.#hub.changed();
        },
        () => this.#isServer.delete(id),
      );
    }
    return jobs.filter((job) => !this.#isServer.get(job.id));
  }

  forget(): void {
    this.#stop?.abort();
    this.#stop = undefined;
    this.#isServer.clear();
  }
}
