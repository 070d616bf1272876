// What this adapter uses of OpenCode's plugin API, as `@opencode/plugin` 2.3.0 declares it. That package is not
// installed for its types alone, since it brings some 270 others.

export interface CallIds {
  sessionID: string;
  id: string;
}

export interface ToolContext extends CallIds {
  signal: AbortSignal;
}

export interface ToolResult {
  output?: Record<string, unknown>;
  content: { type: "text"; text: string }[];
  metadata?: Record<string, unknown>;
}

export interface ShellInput {
  command: string;
  workdir?: string;
  /** In milliseconds. 0 is none. */
  timeout?: number;
  background?: boolean;
  /** Ours. */
  wait?: boolean;
}

/** The shell's arguments, as a schema of the Effect library. */
export interface Struct {
  mapFields(change: (fields: Record<string, { annotate(notes: object): object }>) => object): Struct;
}

export interface ToolInfo<Input = Record<string, unknown>, Schema = object> {
  name: string;
  description: string;
  input: Schema;
  options?: { codemode?: boolean; permission?: string };
  execute(input: Input, context: ToolContext): Promise<ToolResult>;
}

export interface ToolEditor {
  add(tool: ToolInfo): void;
  update(id: "shell", change: (tool: ToolInfo<ShellInput, Struct>) => void): void;
}

/** The host changes it further after our hook. */
export interface ShellCreation {
  command: string;
  cwd: string;
  shell: string;
  /** In milliseconds. 0 is none. */
  timeout: number;
  env: Record<string, string | undefined>;
}

export interface ToolEvent extends CallIds {
  tool: string;
  input: unknown;
}

export interface Request {
  sessionID: string;
  tools: Record<string, { description: string } | undefined>;
  messages: { content: RequestPart[] }[];
}

/** A text, a call or its result. */
export interface RequestPart {
  text?: string;
  /** The call's. */
  id?: string;
  result?: { type: string; value?: { error?: CallError } };
}

export interface CallError {
  message?: string;
}

export interface HostEvent {
  type: string;
  data: {
    sessionID: string;
    id?: string;
    text?: string;
    error?: CallError;
    item?: { type: string; delivery?: string };
  };
}

export interface Registration {
  dispose(): Promise<void>;
}

export type ToolEnding = ToolEvent & ({ status: "completed"; result: ToolResult } | { status: "error" });

/** The hooks of an event run in the order in which they were added. */
type Hooks<Events> = <Name extends keyof Events>(
  name: Name,
  hook: (event: Events[Name]) => unknown,
) => Promise<Registration>;

export interface RpcDefinition {
  id: string;
  methods: Record<string, { input: object; output: object }>;
  events: object;
}

export interface Plugin {
  location: { directory: string; workspaceID?: string };
  event: { subscribe(options: { types: string[]; signal: AbortSignal }): AsyncIterable<HostEvent> };
  plugin: { list(): Promise<{ data: { id?: string; source: { type: string }; features: { server?: true } }[] }> };
  rpc: { register(definition: RpcDefinition, handlers: object): Promise<unknown> };
  session: {
    get(input: { sessionID: string }): Promise<{ parentID?: string }>;
    synthetic(input: {
      id: string;
      sessionID: string;
      text: string;
      description: string;
      resume: boolean;
    }): Promise<unknown>;
    hook: Hooks<{
      prompt: { sessionID: string };
      context: Request;
      compaction: Request;
      generate: Request;
      "experimental.idle": { sessionID: string };
    }>;
  };
  shell: { hook: Hooks<{ "create.before": ShellCreation }> };
  storage: {
    get(key: string): Promise<unknown>;
    set(key: string, value: unknown): Promise<void>;
    remove(key: string): Promise<void>;
    scan(options: { prefix: string; limit: number }): Promise<{ entries: { key: string; value: unknown }[] }>;
  };
  tool: {
    transform(edit: (tools: ToolEditor) => void): Promise<unknown>;
    hook: Hooks<{
      "execute.before": ToolEvent;
      "execute.after": ToolEnding;
    }>;
  };
}
