// The part in OpenCode's terminal UI: the footer, the list of jobs, and the key for a handoff.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import type { JobView } from "../engine/protocol.ts";
import { summaryOf } from "../person/summary.ts";
import { clock, isLive, printable, runtimeOf } from "../text.ts";
import type { RpcDefinition } from "./api.ts";
import { type Methods, RPC, type Sight } from "./rpc.ts";

const RETRY_MS = 1000;
const NAME_WIDTH = 24;

type Client = {
  [Name in keyof Methods]: (input: Parameters<Methods[Name]>[0], options: object) => ReturnType<Methods[Name]>;
};

/** What this uses of the host's context. */
interface Terminal {
  location?: object;
  client: { rpc(definition: RpcDefinition): Client };
  data: { location: { default(): object }; session: { status(id: string): string } };
  keymap: { layer(make: () => object): void; dispatch(command: string): void };
  ui: {
    router: { current(): { sessionID?: string } };
    slot(claim: { append: string; render(): unknown }): () => void;
    toast: { show(toast: { message: string; variant: string }): void };
    dialog: {
      alert(options: { title: string; message: string }): Promise<void>;
      set(options: { size: string }): void;
      clear(): void;
      select(options: object): Promise<string | undefined>;
    };
  };
}

/** The host supplies these, also to an installed package. */
const ofHost = <T>(name: string): Promise<T> => import(`opentui:runtime-module:${encodeURIComponent(name)}`);

interface Solid {
  createSignal<T>(value: T): [() => T, (value: T) => void];
  createEffect(effect: () => void): void;
}

interface Elements {
  createElement(name: string): object;
  insert(parent: object, content: () => string): void;
}

function optionOf(job: JobView): object {
  const about = [job.stateWords, ...job.urls, job.error].filter(Boolean).join(" · ");
  return {
    title: `${job.id} ${job.label.slice(0, 40)}`,
    value: job.id,
    description: about,
    footer: clock(runtimeOf(job)),
  };
}

async function setup({ location: given, client, data, keymap, ui }: Terminal): Promise<() => void> {
  const [solid, elements] = await Promise.all([ofHost<Solid>("solid-js"), ofHost<Elements>("@opentui/solid")]);
  const [server, window, location] = [client.rpc(RPC), randomUUID(), given ?? data.location.default()];
  const [sight, setSight] = solid.createSignal<Sight>({ version: 0, jobs: [], warnings: [] });
  const session = (): string => ui.router.current().sessionID ?? "";
  const warned = new Set<string>();
  let watching = new AbortController();

  async function watch(shown: string): Promise<void> {
    watching.abort();
    watching = new AbortController();
    const { signal } = watching;
    let version = 0;
    while (!signal.aborted) {
      const next = await server
        .next({ window, session: shown, version }, { location, signal })
        .catch(() => delay(RETRY_MS));
      if (!next) continue;
      version = next.version;
      setSight(next);
      for (const message of next.warnings.filter((it) => !warned.has(it) && warned.add(it)))
        ui.toast.show({ message: printable(message), variant: "warning" });
    }
  }

  async function act(action: "logs" | "stop" | "restart", job: string): Promise<void> {
    const env = Object.entries(process.env).filter((pair): pair is [string, string] => pair[1] !== undefined);
    const text = printable(
      (await server.act({ action, job, env: action === "restart" ? env : [] }, { location })).text,
    );
    if (action !== "logs") return ui.toast.show({ message: text, variant: "info" });
    const [title = "", ...lines] = text.split("\n");
    const closed = ui.dialog.alert({
      title,
      message: lines.slice(-Math.max(5, Math.floor(process.stdout.rows / 2) || 0)).join("\n") || "No output.",
    });
    ui.dialog.set({ size: "xlarge" });
    await closed;
    await list();
  }

  async function list(): Promise<void> {
    const { jobs } = await server.survey({}, { location });
    if (jobs.length === 0) return ui.toast.show({ message: "There are no jobs.", variant: "info" });
    const key = (bind: string, action: "stop" | "restart"): object => ({
      bind,
      title: action,
      onTrigger(job: string) {
        ui.dialog.clear();
        void attempt(() => act(action, job));
      },
    });
    const chosen = ui.dialog.select({
      title: "Jobs",
      options: jobs.map(optionOf),
      actions: [key("ctrl+k", "stop"), key("ctrl+t", "restart")],
    });
    ui.dialog.set({ size: "large" });
    const job = await chosen;
    if (job) await act("logs", job);
  }

  const attempt = (action: () => Promise<unknown>): Promise<void> =>
    action().then(
      () => {},
      (error) => ui.toast.show({ message: printable(`bg-handoff: ${error?.message ?? error}`), variant: "error" }),
    );

  /** The key is the host's own, which it keeps for all that is no command of ours. */
  function handOff(): false | Promise<void> {
    if (!session() || data.session.status(session()) !== "running") return false;
    return attempt(async () => {
      const { hadCommand } = await server.handOff({ session: session() }, { location });
      if (!hadCommand) keymap.dispatch("session.background");
    });
  }

  function footer(): string {
    const jobs = sight().jobs.filter((job) => isLive(job) || job.attention);
    const parts = summaryOf(
      jobs,
      (_, text) => text,
      (name) => name.slice(0, NAME_WIDTH),
    );
    return parts.length > 0 ? `bg ${parts.join(" · ")}` : "";
  }

  const slots = [
    ui.slot({
      append: "app",
      render() {
        solid.createEffect(() => void watch(session()));
        const commands = [
          {
            id: "bg-handoff.jobs",
            title: "Show background jobs",
            bind: "alt+j",
            palette: true,
            slash: { name: "jobs" },
            run: () => attempt(list),
          },
          { id: "bg-handoff.hand-off", title: "Hand the running command off", bind: "ctrl+b", run: handOff },
        ];
        keymap.layer(() => ({ mode: "global", priority: 100, commands }));
        return null;
      },
    }),
    ui.slot({
      append: "prompt.footer.status",
      render() {
        const text = elements.createElement("text");
        elements.insert(text, footer);
        return text;
      },
    }),
  ];
  return () => {
    watching.abort();
    for (const remove of slots) remove();
  };
}

export default { id: "bg-handoff", setup };
