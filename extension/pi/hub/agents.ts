// Who owns jobs. Pi loads the extension anew at each reload and change of session, and again for each sub-agent that
// runs in its process. The first two go on as the same agent; a sub-agent is another.
import { randomUUID } from "node:crypto";

const REGISTRY = Symbol.for("bg-handoff/agents/v1");

export interface Holder {
  /** Ends this load if its session was disposed of, which sends no event. */
  endIfDisposed(): void;
}

/** Loads of different releases share these, so their shape stays. */
export interface Agent {
  /** `null` is the process's own agent. */
  id: string | null;
  /** The load that acts for it, or between two loads, the names of the session that it left. */
  holder: Holder | (string | undefined)[];
}

export class Agents {
  readonly #shared: { agents: Set<Agent>; isFirst: boolean };

  constructor(scope: object = globalThis) {
    const shared = scope as { [REGISTRY]?: { agents: Set<Agent>; isFirst: boolean } };
    shared[REGISTRY] ??= { agents: new Set(), isFirst: true };
    this.#shared = shared[REGISTRY];
  }

  /** `follows` names the session whose agent this load goes on as, and is absent at a startup. */
  enter(holder: Holder, follows?: { session: string | undefined }): Agent {
    const { agents, isFirst } = this.#shared;
    this.#shared.isFirst = false;
    for (const other of [...agents]) if (!Array.isArray(other.holder)) other.holder.endIfDisposed();
    const vacant = [...agents].filter((agent) => follows && Array.isArray(agent.holder));
    const heir = vacant.find(({ holder }) => Array.isArray(holder) && holder.includes(follows?.session)) ?? vacant[0];
    const agent = heir ?? { id: isFirst ? null : randomUUID(), holder };
    agent.holder = holder;
    agents.add(agent);
    return agent;
  }

  handOver(agent: Agent, sessionNames: (string | undefined)[]): void {
    agent.holder = sessionNames;
  }

  leave(agent: Agent): void {
    this.#shared.agents.delete(agent);
  }

  siblingsOf(agent: Agent): (string | null)[] {
    return [...this.#shared.agents].map((other) => other.id).filter((id) => id !== agent.id);
  }
}
