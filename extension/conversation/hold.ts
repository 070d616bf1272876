import type { JobView } from "../engine/protocol.ts";
import type { Hub } from "../hub.ts";

export interface Awaited {
  /** The running jobs whose end would wake the model. */
  jobs(): JobView[];
  isOver(): boolean;
}

/** Keeps a print-mode Pi from ending while a wait is armed or a job other than a server runs. */
export async function holdOpen(hub: Hub, awaited: Awaited, signal: AbortSignal | undefined): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<void>();
  const probes = new AbortController();
  const [probed, serving] = [new Set<string>(), new Set<string>()];
  const look = (): void => {
    const jobs = awaited.jobs().filter((job) => !serving.has(job.id));
    if (signal?.aborted || awaited.isOver() || (jobs.length === 0 && hub.ledger.waits.length === 0)) {
      resolve();
      return;
    }
    for (const { id } of jobs.filter((job) => !probed.has(job.id))) {
      probed.add(id);
      hub.request("watch", { job: id, until: "ready", steady: true }, { signal: probes.signal }).then(
        (watched) => {
          if (watched) serving.add(id);
          hub.changed();
        },
        () => probed.delete(id),
      );
    }
  };
  // Node would exit with nothing but a pending promise.
  const keepAlive = setInterval(() => {}, 2 ** 30);
  const stopListening = hub.onChange(look);
  const release = (): void => resolve();
  signal?.addEventListener("abort", release);
  try {
    look();
    await promise;
  } finally {
    clearInterval(keepAlive);
    stopListening();
    signal?.removeEventListener("abort", release);
    probes.abort();
  }
}
