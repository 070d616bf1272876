import assert from "node:assert/strict";
import { test } from "node:test";
import { INITIAL, step } from "../../extension/conversation/outbox.ts";
import { randomFrom } from "../support/random.ts";

const CALM = { news: [], isIdle: true, unattended: false, moreMayEnd: false, hasArmedWaits: false };
const ending = (name, urge = "wake") => ({ name, urge });
const CHANGED = { type: "changed" };
const composed = (...names) => ({ type: "composed", names });
const boundary = (isLast, holds) => ({ type: "boundary", boundary: { isLast, holds } });

/** Each step is a time, an event, and what has changed of the facts. Returns the effects of the last. */
function play(...steps) {
  let [state, facts, effects] = [INITIAL, CALM, []];
  for (const [now, event, change] of steps) {
    facts = { ...facts, ...change };
    [state, effects] = step(state, event, facts, now);
  }
  return effects;
}

const A_ENDS = [0, CHANGED, { news: [ending("a")] }];
const COMPOSE_A = [{ type: "compose", names: ["a"] }];

test("an ending wakes an idle agent, and is not sent again while its receipt is on the way", () => {
  assert.deepEqual(play(A_ENDS), COMPOSE_A);
  assert.deepEqual(play(A_ENDS, [1, composed("a")]), [{ type: "send", wakes: true }]);
  assert.deepEqual(play(A_ENDS, [1, composed("a")], [2, CHANGED]), []);
});

test("a note is dropped if a result has told its ending meanwhile", () => {
  assert.deepEqual(play(A_ENDS, [1, composed("a"), { news: [] }]), []);
});

test("what was over before a branch or an Esc starts no turn, and after Esc only what is awaited does", () => {
  const wakes = (event, before, after) =>
    play([0, event, { news: before }], [1, CHANGED, { news: after }], [2, composed("a")])[0].wakes;
  const [esc, awaited] = [{ type: "settled", byEsc: true }, [ending("a", "awaited")]];
  assert.equal(wakes({ type: "entered" }, awaited, awaited), false);
  assert.equal(wakes({ type: "entered" }, [], [ending("a")]), true);
  assert.deepEqual(
    [wakes(esc, awaited, awaited), wakes(esc, [], [ending("a")]), wakes(esc, [], awaited)],
    [false, false, true],
  );
});

test("a wake gathers endings for as long as they keep coming, up to a limit", () => {
  const first = [0, CHANGED, { news: [ending("a")], moreMayEnd: true }];
  assert.deepEqual(play(first), [{ type: "callAt", at: 60 }]);
  assert.deepEqual(play(first, [60, CHANGED]), COMPOSE_A);
  assert.deepEqual(play(first, [10, CHANGED, { moreMayEnd: false }]), COMPOSE_A);
  const stream = Array.from({ length: 10 }, (_, at) => [
    50 * (at + 1),
    CHANGED,
    { news: Array.from({ length: at + 2 }, (_, name) => ending(`${name}`)) },
  ]);
  assert.deepEqual(play(first, ...stream.slice(0, 9)), [{ type: "callAt", at: 500 }]);
  assert.equal(play(first, ...stream)[0].names.length, 11);
});

test("endings are gathered only for a request of their own, and for longer just after one", () => {
  const at = (end) => play([0, end, { news: [ending("a")], isIdle: false, moreMayEnd: true }]);
  const gathers = [{ type: "callAt", at: 60 }];
  assert.deepEqual([boundary(true), boundary(false, "for jobs"), boundary(false)].map(at), [
    gathers,
    gathers,
    COMPOSE_A,
  ]);
  const next = [2, CHANGED, { news: [ending("b")], moreMayEnd: true }];
  const after = (urge) => play([0, CHANGED, { news: [ending("a", urge)] }], [1, composed("a")], next)[0].at;
  assert.deepEqual([after("none"), after("wake")], [62, 502]);
});

test("no wake overtakes a prompt, unless that never starts a turn", () => {
  const prompt = [0, { type: "input", startsRun: true }];
  assert.equal(play(prompt, A_ENDS, [3000, CHANGED])[0].type, "callAt");
  assert.deepEqual(play(prompt, A_ENDS, [15_000, CHANGED]), COMPOSE_A);
});

test("print mode is held for what may wake the model, and its answer stays the last message", () => {
  const held = [0, boundary(true, "for jobs"), { unattended: true, isIdle: false, moreMayEnd: true }];
  const released = [{ type: "release", withNote: false, wakes: false }];
  assert.deepEqual(play(held), []);
  assert.deepEqual(play(held, [1, { type: "boundaryAborted" }]), released);
  assert.deepEqual(play(held, [1, CHANGED, { moreMayEnd: false, news: [ending("a", "none")] }])[0], released[0]);
  const woken = play(held, [1, CHANGED, { moreMayEnd: false, news: [ending("a")] }], [2, composed("a")]);
  assert.deepEqual(woken, [{ type: "release", withNote: true, wakes: true }]);
});

test("a wait after other calls holds the turn until a wake, a message or its cancelling", () => {
  const held = [0, boundary(false, "for waits"), { isIdle: false, hasArmedWaits: true, moreMayEnd: true }];
  const released = [{ type: "release", withNote: false, wakes: false }];
  assert.deepEqual(play(held, [1, CHANGED, { news: [ending("a", "none")] }]), []);
  assert.deepEqual(play(held, [1, CHANGED, { hasArmedWaits: false }]), released);
  const typed = [1, { type: "input", startsRun: false }];
  assert.deepEqual(play(held, typed), [{ type: "callAt", at: 21 }]);
  assert.deepEqual(play(held, typed, [21, CHANGED, { hasMessages: true }]), released);
  assert.deepEqual(play(held, [1, CHANGED, { news: [ending("a", "awaited")], moreMayEnd: false }]), COMPOSE_A);
  const due = [1, CHANGED, { news: [ending("a", "awaited")], moreMayEnd: false }];
  assert.deepEqual(play(held, due, [2, composed("a"), { news: [ending("a", "none")] }]), [], "it no longer wakes");
});

/** A session in which everything happens in a random order. Returns how often each ending was told. */
function simulate(below) {
  const [told, urges, running] = [new Map(), new Map(), ["a", "b", "c", "d", "e", "f"]];
  let [state, now, timer] = [INITIAL, 0, undefined];
  let pi = "idle";
  let [composing, wakeUnderWay] = [undefined, []];
  const tell = (names) => {
    for (const name of names) told.set(name, (told.get(name) ?? 0) + 1);
  };
  const untold = () => [...urges.keys()].filter((name) => !told.has(name));
  function dispatch(event) {
    const news = untold().map((name) => ending(name, urges.get(name)));
    const [next, effects] = step(
      state,
      event,
      { ...CALM, news, isIdle: pi === "idle", moreMayEnd: running.length > 0 },
      now,
    );
    state = next;
    for (const effect of effects) {
      if (effect.type === "callAt") timer = effect.at;
      if (effect.type === "compose") {
        assert.equal(composing, undefined, "one note at a time");
        composing = effect.names;
      }
      if (effect.type === "send") {
        assert.equal(pi, "idle");
        if (effect.wakes) [pi, wakeUnderWay] = ["starting", event.names];
        else tell(event.names);
      }
      if (effect.type === "release") {
        assert.equal(pi, "at boundary");
        pi = "busy";
        // A later extension may drop the entry.
        if (effect.withNote && below(5) > 0) tell(event.names);
      }
    }
    if (effects.some((effect) => effect.type === "send")) dispatch(CHANGED);
  }
  const when = (from, to, event) => () => {
    if (pi !== from) return;
    pi = to;
    dispatch(event());
  };
  const finishNote = (mayFail) => () => {
    const names = composing;
    composing = undefined;
    if (names)
      dispatch(mayFail && below(6) === 0 ? { type: "composeFailed" } : composed(...names.slice(0, 1 + below(4))));
  };
  const endJob = () => {
    if (running.length > 0) urges.set(running.pop(), ["none", "wake", "awaited"][below(3)]);
    dispatch(CHANGED);
  };
  const passTime = () => {
    now += below(700);
    if (timer === undefined || timer > now) return;
    timer = undefined;
    dispatch(CHANGED);
  };
  const startTurn = when("starting", "busy", () => {
    tell(wakeUnderWay.splice(0));
    return { type: "turnStarted" };
  });
  const settle = when("busy", "idle", () => ({ type: "settled", byEsc: below(3) === 0 }));
  const moves = [
    ...[endJob, passTime, startTurn, settle, finishNote(true), finishNote(true)],
    when("idle", "starting", () => ({ type: "input", startsRun: true })),
    when("idle", "idle", () => ({ type: "entered" })),
    when("busy", "at boundary", () => boundary(below(2) === 0)),
    when("at boundary", "at boundary", () => ({ type: "boundaryAborted" })),
    when("busy", "busy", () => {
      tell(untold().slice(0, below(2)));
      return CHANGED;
    }),
  ];
  for (let count = below(120); count > 0; count--) moves[below(moves.length)]();
  for (let round = 0; round < 60; round++) {
    for (const move of [passTime, finishNote(false), startTurn, settle]) move();
    if (running.length > 0) endJob();
  }
  return [...told.values()];
}

test("whatever the order of events, each ending is told once", () => {
  for (let seed = 1; seed <= 3000; seed++)
    assert.deepEqual(simulate(randomFrom(seed)), [1, 1, 1, 1, 1, 1], `seed ${seed}`);
});
