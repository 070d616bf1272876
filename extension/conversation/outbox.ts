// When the model is told what is due, as a pure step: state, event, facts and time in, effects out.
//
// Pi's own queues cost a request for each message and are emptied by Esc, so they are not used. While the agent is
// busy, a notice is added at a turn's boundary; while it is idle, it is sent. `courier.ts` does both.

/** Manual compaction ends with no event, so a notice that finds Pi busy is tried again, as is one that failed. */
const RETRY_MS = 1000;
/** A prompt fails if a wake overtakes it. Another extension may hold it up, or take it so that no turn ever starts. */
const PROMPT_START_MS = 15_000;
/** A message reaches Pi's queue only after its `input` event, and no event says when. */
const QUEUE_CHECK_MS = 20;
/** How long a wake waits for jobs that may end with the first: briefly, or longer just after another wake. */
const FIRST_GATHER = { quietMs: 60, limitMs: 500 };
const NEXT_GATHER = { quietMs: 500, limitMs: 2500 };
const RECENT_WAKE_MS = 3000;

/** Something that is over, and has no receipt on this branch. */
export interface News {
  name: string;
  /** Whether it starts a turn: never, unless the person has pressed Esc, or even then. */
  urge: "none" | "wake" | "awaited";
}

export interface Facts {
  news: News[];
  isIdle: boolean;
  /** Print or JSON mode, where Pi ends with the run and prints the last message only if it is the model's. */
  unattended: boolean;
  /** A job runs whose end would wake the model. */
  moreMayEnd: boolean;
  hasArmedWaits: boolean;
  /** A message of the person's is in Pi's queue. */
  hasMessages: boolean;
}

/** The end of a turn, at which Pi waits for us. */
export interface Boundary {
  /** No request would follow but for us. */
  isLast: boolean;
  /** Pi is kept there until the model is woken or the person speaks: while a wait is armed, or also while a job runs. */
  holds?: "for waits" | "for jobs" | undefined;
}

export type Event =
  | { type: "changed" | "turnStarted" | "composeFailed" }
  /** A session or branch has become active. What is over already starts no turn. */
  | { type: "entered" }
  | { type: "reloaded"; afterEsc: boolean }
  | { type: "settled"; byEsc: boolean }
  | { type: "input"; startsRun: boolean }
  | { type: "boundary"; boundary: Boundary }
  | { type: "boundaryAborted" }
  /** The note has been written, and tells these. */
  | { type: "composed"; names: string[] };

export type Effect =
  | { type: "compose"; names: string[] }
  | { type: "send"; wakes: boolean }
  | { type: "release"; withNote: boolean; wakes: boolean }
  /** Only the latest counts. It is answered by `changed`. */
  | { type: "callAt"; at: number };

type Work =
  | { is: "resting"; until: number }
  | { is: "gathering"; count: number; quietAt: number; limit: number }
  | { is: "composing" };

export interface State {
  work: Work;
  boundary?: Boundary;
  /** Handed to Pi, which writes the receipt of a wake only later. */
  sent: string[];
  /** Was over before an Esc, or before this branch became active. */
  stale: string[];
  /** What the person did last. */
  person: { did: "nothing" | "esc" } | { did: "prompt"; at: number };
  hasRun: boolean;
  /** A run is under way that a notice started. */
  isAwake: boolean;
  wokeAt: number;
}

const RESTING: Work = { is: "resting", until: -Infinity };
export const INITIAL: State = {
  work: RESTING,
  sent: [],
  stale: [],
  person: { did: "nothing" },
  hasRun: false,
  isAwake: false,
  wokeAt: -Infinity,
};

type Step = [State, Effect[]];

/** `now` is in milliseconds, on a clock that only goes forward. */
export function step(before: State, event: Event, facts: Facts, now: number): Step {
  const names = new Set(facts.news.map((news) => news.name));
  const isNews = (name: string): boolean => names.has(name);
  const state = react(
    { ...before, sent: before.sent.filter(isNews), stale: before.stale.filter(isNews) },
    event,
    names,
    now,
  );
  if (event.type === "composed") return deliver(state, event.names, facts, now);
  const isLost = state.boundary && (event.type === "boundaryAborted" || event.type === "composeFailed");
  return isLost ? release(state, facts, now) : advance(state, facts, now);
}

function react(state: State, event: Event, names: Set<string>, now: number): State {
  switch (event.type) {
    case "entered":
      return { ...state, sent: [], stale: [...names] };
    case "reloaded":
      return { ...state, person: { did: event.afterEsc ? "esc" : "nothing" } };
    case "settled":
      return { ...state, isAwake: false, ...(event.byEsc && { person: { did: "esc" }, stale: [...names] }) };
    case "input":
      return {
        ...state,
        person: event.startsRun || state.boundary?.holds ? { did: "prompt", at: now } : { did: "nothing" },
      };
    case "turnStarted":
      return { ...state, person: { did: "nothing" }, hasRun: true };
    case "boundary":
      return { ...state, boundary: event.boundary };
    case "composed":
      return { ...state, work: RESTING };
    case "composeFailed":
      return { ...state, work: { is: "resting", until: now + RETRY_MS } };
    default:
      return state;
  }
}

function dueIn(state: State, facts: Facts): { due: string[]; wakes: boolean } {
  const [sent, stale] = [new Set(state.sent), new Set(state.stale)];
  const due = facts.news.filter((news) => !sent.has(news.name));
  const wakes = ({ name, urge }: News): boolean =>
    !stale.has(name) && (urge === "awaited" || (urge === "wake" && state.person.did !== "esc"));
  return { due: due.map((news) => news.name), wakes: due.some(wakes) };
}

const isPrompting = ({ person }: State, now: number): boolean =>
  person.did === "prompt" && now < person.at + PROMPT_START_MS;

const maySend = (state: State, facts: Facts, now: number): boolean =>
  facts.isIdle && !isPrompting(state, now) && !(facts.unattended && state.hasRun);

const isHeld = ({ holds }: Boundary, facts: Facts): boolean =>
  holds !== undefined && !facts.hasMessages && (facts.hasArmedWaits || (holds === "for jobs" && facts.moreMayEnd));

/** Whether it is the wake that causes the next request, so that endings are worth gathering. */
export const makesRequest = (boundary: Boundary | undefined): boolean =>
  !boundary || boundary.isLast || boundary.holds !== undefined;

function advance(state: State, facts: Facts, now: number): Step {
  const { work, boundary } = state;
  if (work.is === "composing") return [state, []];
  const { due, wakes } = dueIn(state, facts);
  const resting = { ...state, work: work.is === "resting" ? work : RESTING };
  if (boundary) {
    if (isHeld(boundary, facts) && !wakes)
      return [resting, isPrompting(state, now) ? [{ type: "callAt", at: now + QUEUE_CHECK_MS }] : []];
    if (due.length === 0 || (facts.unattended && boundary.isLast && !wakes)) return release(resting, facts, now);
  } else if (due.length === 0) {
    return [resting, []];
  } else if (!maySend(state, facts, now) || (work.is === "resting" && now < work.until)) {
    return [resting, [{ type: "callAt", at: now + RETRY_MS }]];
  }
  if (wakes && facts.moreMayEnd && makesRequest(boundary)) {
    const { quietMs, limitMs } = now - state.wokeAt < RECENT_WAKE_MS ? NEXT_GATHER : FIRST_GATHER;
    const earlier = work.is === "gathering" ? work : { count: 0, quietAt: 0, limit: now + limitMs };
    const [quietAt, { limit }] = [due.length > earlier.count ? now + quietMs : earlier.quietAt, earlier];
    const at = Math.min(quietAt, limit);
    const gathering: Work = { is: "gathering", count: due.length, quietAt, limit };
    if (now < at) return [{ ...state, work: gathering }, [{ type: "callAt", at }]];
  }
  return [{ ...state, work: { is: "composing" } }, [{ type: "compose", names: due }]];
}

/** A note is dropped if what it tells, or where it would go, changed while it was being written. */
function deliver(state: State, names: string[], facts: Facts, now: number): Step {
  const { due, wakes } = dueIn(state, facts);
  const { boundary } = state;
  const isWanted = boundary
    ? wakes || !(isHeld(boundary, facts) || (facts.unattended && boundary.isLast))
    : maySend(state, facts, now);
  if (!isWanted || names.length === 0 || !names.every((name) => due.includes(name))) return advance(state, facts, now);
  const wokeAt = wakes && makesRequest(boundary) ? now : state.wokeAt;
  // Not marked as sent: if a later extension drops the entry, the next boundary adds it again.
  if (boundary) return [{ ...state, boundary: undefined, wokeAt }, [{ type: "release", withNote: true, wakes }]];
  const isAwake = wakes && !facts.unattended;
  return [{ ...state, sent: [...state.sent, ...names], wokeAt, isAwake }, [{ type: "send", wakes: isAwake }]];
}

function release(state: State, facts: Facts, now: number): Step {
  const [next, effects] = advance({ ...state, boundary: undefined }, facts, now);
  return [next, [{ type: "release", withNote: false, wakes: false }, ...effects]];
}
