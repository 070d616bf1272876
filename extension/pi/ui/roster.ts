// The order of the manager's rows, and which of them is selected.
import type { JobView } from "../../engine/protocol.ts";

export class Roster {
  /** Whether the person has moved to the selected job, which else may only happen to be first. */
  isChosen = false;
  #selected: string | undefined;
  #top = 0;
  /** The ranks of jobs that have been read here. Reading takes a job's urgency away, and must not move its row. */
  readonly #held = new Map<string, number>();
  /** The job whose restart is to be selected, once that appears. */
  #restarted: string | undefined;

  /** `jobs` come newest first. */
  sorted(jobs: JobView[]): JobView[] {
    const rankOf = (job: JobView): number => Math.min(job.rank, this.#held.get(job.id) ?? job.rank);
    return jobs.toSorted((a, b) => rankOf(a) - rankOf(b));
  }

  hold(jobs: JobView[]): void {
    for (const job of jobs)
      if (job.attention === "error" || job.attention === "failure") this.#held.set(job.id, job.rank);
  }

  followRestarts(jobs: JobView[]): void {
    for (const job of jobs) this.#held.delete(job.id);
    this.#restarted = jobs.find((job) => job.id === this.#selected)?.id;
  }

  /** It stays the same job for as long as that is listed. */
  current(listed: JobView[]): JobView | undefined {
    const restart = this.#restarted ? listed.find((job) => job.replaces === this.#restarted) : undefined;
    const current = restart ?? listed.find((job) => job.id === this.#selected) ?? listed[0];
    if (current?.id !== this.#selected)
      [this.#selected, this.isChosen, this.#restarted] = [current?.id, false, undefined];
    return current;
  }

  move(listed: JobView[], rows: number): void {
    const current = this.current(listed);
    const at = Math.max(0, Math.min(listed.length - 1, (current ? listed.indexOf(current) : 0) + rows));
    [this.#selected, this.isChosen, this.#restarted] = [listed[at]?.id, true, undefined];
  }

  /** The `count` rows to draw, which hold the selected one, and how many there are above and below them. */
  window(listed: JobView[], count: number): { rows: JobView[]; above: number; below: number } {
    const at = listed.findIndex((job) => job.id === this.#selected);
    this.#top = Math.max(0, Math.min(this.#top, at, listed.length - count), at - count + 1);
    const rows = listed.slice(this.#top, this.#top + count);
    return { rows, above: this.#top, below: listed.length - this.#top - rows.length };
  }
}
