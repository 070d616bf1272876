// The plugin, in OpenCode's server. It is set up once for each project, and again at each reload.
import { messageOf } from "../text.ts";
import type { Plugin, Registration, ToolEnding, ToolResult } from "./api.ts";
import { OpenCodeHub, type Surroundings } from "./hub.ts";
import { RPC } from "./rpc.ts";
import type { Session } from "./session.ts";
import { EVENTS, Sessions } from "./sessions.ts";
import { swapShell } from "./swap.ts";
import { Tools } from "./tools.ts";
import { Windows } from "./windows.ts";

const ID = "bg-handoff";
/** Owns the jobs that the person starts, as a session owns the model's. */
const PERSON = "person";

const resultIfCompleted = (event: ToolEnding): ToolResult | undefined =>
  event.status === "completed" ? event.result : undefined;

async function setup(plugin: Plugin): Promise<(() => Promise<void>) | undefined> {
  // Its commands run on another machine.
  if (plugin.location.workspaceID !== undefined) return undefined;
  const around: Surroundings = {
    plugin,
    hasOtherPlugins: true,
    hasEarlierPlugin: true,
    isAttended: (session) => windows.isAttended(session),
    warn: (text) => windows.warn(text),
  };
  const [sessions, hub] = [new Sessions(around), new OpenCodeHub(`${PERSON} ${plugin.location.directory}`, around)];
  const windows: Windows = new Windows(hub, sessions);
  await Promise.all([hub.open(), plugin.rpc.register(RPC, windows.handlers)]);
  if (!hub.greeting || hub.unavailable) {
    windows.warn(hub.unavailable ?? "bg-handoff is off.");
    return async () => windows.unload();
  }
  for (const problem of hub.greeting.configProblems) windows.warn(`bg-handoff ignores a setting: ${problem}`);

  const tools = new Tools(sessions, around, hub.settings, hub.greeting.waitTools);
  sessions.isAbandoned = (session) => windows.isAbandoned(session);
  sessions.equip = (session) => {
    tools.equip(session);
    session.hub.onChange(() => windows.changed());
  };
  /** Whatever goes wrong there, the host goes on. */
  async function within(id: string, work: (session: Session) => unknown): Promise<void> {
    const session = await sessions.of(id);
    await session?.hub.safely(() => work(session));
  }
  let lastHook: Registration | undefined;
  /** Puts a hook behind those of all plugins so far, so that it sees each result as the model will. */
  async function hookLast(): Promise<void> {
    const added = await plugin.tool.hook("execute.after", (event) =>
      within(event.sessionID, (session) => session.afterHooks(event.id, resultIfCompleted(event))),
    );
    const earlier = lastHook;
    lastHook = added;
    await earlier?.dispose();
  }
  /** Plugins may be set up after this one, and until it is known that none is, there may be one. */
  async function lookForOthers(): Promise<void> {
    const { data } = await plugin.plugin.list();
    const ids = data.filter(({ source, features }) => source.type !== "builtin" && features.server).map(({ id }) => id);
    around.hasOtherPlugins = ids.some((id) => id !== ID);
    around.hasEarlierPlugin = around.hasOtherPlugins && ids[0] !== ID;
    if (around.hasOtherPlugins) await hookLast();
  }

  await plugin.shell.hook("create.before", swapShell);
  await plugin.tool.transform((editor) => tools.register(editor));
  await plugin.session.hook("prompt", ({ sessionID }) => within(sessionID, (session) => session.beforePrompt()));
  await plugin.session.hook("context", (request) =>
    within(request.sessionID, (session) =>
      Promise.all([session.beforeRequest(), lookForOthers().then(() => tools.offer(request, session))]),
    ),
  );
  // Each of these sends the conversation to a model.
  for (const name of ["context", "compaction", "generate"] as const) {
    await plugin.session.hook(name, (request) => within(request.sessionID, () => tools.refusals.takeOutOf(request)));
  }
  await plugin.session.hook("experimental.idle", ({ sessionID }) =>
    within(sessionID, (session) => session.beforeIdle()),
  );
  await plugin.tool.hook("execute.before", async (event) => {
    await within(event.sessionID, (session) => session.beforeCall(event.id, event.tool, Object(event.input)));
    const session = await sessions.of(event.sessionID);
    // Its error is the call's.
    if (session) await tools.prepare(event, session);
  });
  await plugin.tool.hook("execute.after", (event) => {
    tools.forget(event.id);
    return within(event.sessionID, (session) => session.afterCall(event.id, resultIfCompleted(event)));
  });
  await hookLast();

  const unloaded = new AbortController();
  const complain = (error: unknown): void => windows.warn(`bg-handoff: ${messageOf(error)}`);
  async function listen(): Promise<void> {
    for await (const event of plugin.event.subscribe({ types: EVENTS, signal: unloaded.signal })) {
      const { sessionID, id, error } = event.data;
      if (id && error) tools.refusals.note(sessionID, id, error).catch(complain);
      sessions.hear(event).catch(complain);
    }
  }
  listen().catch((error) => unloaded.signal.aborted || complain(error));
  sessions.restore().catch(complain);
  return async () => {
    unloaded.abort();
    windows.unload();
    await Promise.all([sessions.unload(), hub.close("reload")]);
  };
}

export default { id: ID, setup };
