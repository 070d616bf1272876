// Generated from the Rust types by `npm run generate`.
export type JsonValue = number | string | boolean | Array<JsonValue> | { [key in string]: JsonValue } | null;
export type Redacted = string & { readonly isRedacted: true };
export type ToolName = string;
export type JobId = string;
export type Delivery = "never" | "when_small" | "always";
export type Description = { id: Redacted, name: Redacted | null, command: Redacted, cwd: Redacted, outputPath: Redacted, pid: number | null, exitCode: number | null, signal: Redacted | null, bytesWritten: number, isAgent: boolean, timeoutSeconds: number | null, };
export type JobForHooks = { command: string, 
/**
 * The command as the model wrote it, if a gate has changed that.
 */
written: string | null, 
/**
 * Where `typed` has run, or else the job.
 */
cwd: string, 
/**
 * All that has printed what the read shows, as one command.
 */
printedBy: string, 
/**
 * The line whose reply the read shows, if the job's command is a shell and nothing else.
 */
typed: string | null, exitCode: number, };
export type CompletedLines = { lines: Array<string>, jobCommand: string, 
/**
 * Where the program is that would get them.
 */
directory: string | null, };
export type Typing = { job: JobId, jobCommand: string, 
/**
 * It answers a program that is no shell.
 */
isForProgram: boolean, 
/**
 * Where the program is that would get it.
 */
directory: string | null, };
export type OutputOf = { job: JobId, 
/**
 * That command as gates have seen it, which may be behind a `cd`.
 */
key: string, };
export type Slice = { text: Redacted, bytesRead: number, truncated: boolean, };
export type Piece = { "text": string } | { "begin": string } | "end";
export type Policy = "wake" | "notify" | "silent";
export type Status = "queued" | "running" | "completed" | "failed" | "killed";
export type Stopper = "agent" | "user" | "pi" | "session" | "system";
export type Caller = "model" | "unattended" | "script" | "person";
export type Profile = "bg-handoff" | "bg-bash" | "bg";
export type Mode = "auto" | "patterns" | "window" | "off";
export type ExplicitTimeout = "handoff" | "foreground";
export type OnSessionChange = "keep" | "stop";
export type Settings = { 
/**
 * The set of tools and defaults.
 */
profile: Profile, 
/**
 * What decides on a handoff: everything, known commands only, the window only, or nothing.
 */
mode: Mode, 
/**
 * How long an unknown command stays in the foreground.
 */
windowSeconds: number, 
/**
 * How long a command known to be slow stays in the foreground.
 */
graceSeconds: number, 
/**
 * The limit of a job that has no timeout of its own. Servers and watchers get it only if it is set.
 */
taskTimeoutSeconds: number | null, 
/**
 * After how long with no output and no use of the CPU a job may be stuck. 0 never says so.
 */
stallSeconds: number, 
/**
 * Whether an ending starts a turn, only joins the context, or only shows in the footer.
 */
policy: Policy, 
/**
 * Let notices carry output. Without, all of it passes through tool results, where other extensions can redact it.
 */
noticeOutput: boolean, 
/**
 * Where another extension owns bash, let the model read a job's output as that reports it. Set it only if that extension masks nothing in its final result.
 */
trustOtherShell: boolean, 
/**
 * Add a running server's or watcher's new errors, and what it makes of an edit, to the model's next request.
 */
alerts: boolean, 
/**
 * Give the model the digest of a long build or test run that it has waited for, in place of its output.
 */
digestLongRuns: boolean, 
/**
 * Remember how long commands took.
 */
learn: boolean, 
/**
 * Tell the model in a few hidden lines how handoffs work.
 */
guidance: boolean, 
/**
 * Let the model wait with the wait tools.
 */
wait: boolean, 
/**
 * Regular expressions for more commands that are known to be slow.
 */
extraPatterns: Array<string>, 
/**
 * Whether a call with a timeout may be handed off.
 */
explicitTimeout: ExplicitTimeout, 
/**
 * Show keys in the footer.
 */
footerHints: boolean, 
/**
 * Show each running job's latest output above the editor.
 */
dock: boolean, 
/**
 * Pause jobs while Pi is suspended.
 */
pauseOnSuspend: boolean, 
/**
 * What happens to jobs on /new, /resume and /fork.
 */
onSessionChange: OnSessionChange, 
/**
 * Past this size a log keeps only its start and its newest output.
 */
maxLogMegabytes: number, 
/**
 * How many ended jobs keep their logs. 0 removes a session's logs when it ends.
 */
keepJobs: number, };
export type Snapshot = { 
/**
 * Enough of the end to truncate as Pi would truncate the whole.
 */
tail: string, totalBytes: number, totalLines: number, lastLineBytes: number, fullOutputPath: string | null, fullOutputError: string | null, 
/**
 * Present if the launch has asked for it.
 */
raw: RawOutput | null, };
export type RawOutput = { length: number, 
/**
 * The last bytes, in Base64.
 */
newest: string, 
/**
 * A file that begins with the first `saved_length` bytes.
 */
path: string | null, savedLength: number, };
export type Frame = { "output": number } | { "result": string } | { "end": End };
export type End = { "code": number } | { "signal": number } | "declined";
export type Request = { "op": "hello", "args": Hello } | { "op": "configure", "args": { field: string, value: JsonValue, } } | { "op": "guidance", "args": Record<symbol, never> } | { "op": "run", "args": Run } | { "op": "services", "args": Record<symbol, never> } | { "op": "serviceOf", "args": { name: string | null, command: string | null, } } | { "op": "planUp", "args": { names: Array<string>, restart: boolean, } } | { "op": "serviceScript", "args": { declared: Declared, command: string, byPerson: boolean, } } | { "op": "awaitUp", "args": { names: Array<string>, } } | { "op": "down", "args": { names: Array<string>, } } | { "op": "save", "args": Record<symbol, never> } | { "op": "hurry", "args": { steering: boolean, } } | { "op": "cancel", "args": { request: number, } } | { "op": "redact", "args": { text: string, } } | { "op": "respond", "args": { ticket: number, texts: Array<string>, } } | { "op": "status", "args": { job: string | null, } } | { "op": "logs", "args": Logs } | { "op": "ensureMayStop", "args": { job: JobId, } } | { "op": "stop", "args": { job: string, by: Stopper, } } | { "op": "input", "args": Input } | { "op": "linesOf", "args": Input } | { "op": "jobForHooks", "args": { job: JobId, offset: number | null, } } | { "op": "directoryOf", "args": { command: string, name: string | null, } } | { "op": "answer", "args": { job: string, asPath: boolean, } } | { "op": "describe", "args": { jobs: Array<JobId>, } } | { "op": "slice", "args": { job: JobId, bytes: number, fromEnd: boolean, } } | { "op": "type", "args": { job: JobId, text: string, keys: string, } } | { "op": "detach", "args": { job: JobId, } } | { "op": "lookup", "args": { job: string, byPerson: boolean, toChange: boolean, } } | { "op": "survey", "args": { jobs: Array<JobId>, } } | { "op": "edit", "args": { path: string | null, isDone: boolean, } } | { "op": "awaitReactions", "args": Record<symbol, never> } | { "op": "aside", "args": AsideRequest } | { "op": "awaitStart", "args": { job: JobId, caller: Caller, } } | { "op": "check", "args": Watch } | { "op": "watch", "args": Watch } | { "op": "notice", "args": NoticeRequest } | { "op": "reminder", "args": { jobs: Array<JobId>, } } | { "op": "mark", "args": { seen: Array<JobId>, told: Array<JobId>, } } | { "op": "remove", "args": { jobs: Array<JobId>, } } | { "op": "view", "args": ViewRequest } | { "op": "find", "args": { jobs: Array<JobId>, text: string, from: number, backwards: boolean, } } | { "op": "awaitOutput", "args": { job: JobId, past: number, } } | { "op": "export", "args": { job: JobId, numbered: boolean, } } | { "op": "shutdown", "args": { reason: ShutdownReason, } };
export type Hooks = { redacts: boolean, 
/**
 * Some may change a whole request to the model, and so be redactors that can't be asked.
 */
editsRequests: boolean, gates: boolean, 
/**
 * They can be shown a command once more, with what stands before it.
 */
gatesTakeContext: boolean, 
/**
 * There may be some, but they can't be asked. Pi itself still gives them each tool's result.
 */
areOutOfReach: boolean, 
/**
 * Another extension runs the commands of `bash`, and may mask their results or refuse them with no hook. It is
 * false if the user trusts that shell.
 */
hasOtherShell: boolean, 
/**
 * Only the person reads the answer, so no hook applies to it.
 */
isForPerson: boolean, };
export type Question = { "kind": "redact", origin: OutputOf | null, command: string, text: string, exitCode: number, } | { "kind": "gate", command: string, typing: Typing | null, } | { "kind": "context", context: string, command: string, key: string, typing: Typing | null, } | { "kind": "stop", command: string, };
export type ReceiptUpdate = { 
/**
 * Those that it had are of another branch.
 */
afresh: boolean, added: Receipt[], 
/**
 * Those of this turn's results. They count for this request alone.
 */
underWay: Receipt[], };
export type ShutdownReason = "quit" | "reload" | "sessionChange";
export type Vocabulary = { run?: ToolName, restart?: ToolName, logs?: ToolName, stop?: ToolName, watch?: ToolName, input?: ToolName, answer?: ToolName, 
/**
 * The host's own tool, unless that is `bash`.
 */
shell?: ToolName, };
export type Hello = { agentDir: string, tempDir: string, pid: number, 
/**
 * Its name, unless it is Pi.
 */
host?: string, 
/**
 * Absent for the process's own agent.
 */
agent?: string, 
/**
 * The other agents of this process.
 */
siblings: Array<string | null>, session: string, cwd: string, 
/**
 * Print or JSON mode.
 */
unattended: boolean, 
/**
 * Every place in the session where a job may have started. A fork keeps its parent's.
 */
anchors: Array<string>, overrides: Array<[string, JsonValue]>, };
export type Run = { 
/**
 * As the gates have left it.
 */
command: string, 
/**
 * As the model wrote it.
 */
written?: string, argv: Array<string>, cwd: string, env: Array<[string, string]>, 
/**
 * Given where the system has no way to ask for it.
 */
umask?: number, timeoutSeconds?: number, caller: Caller, anchor?: string, 
/**
 * The caller needs its result next.
 */
wait?: boolean, 
/**
 * The model itself has said so, and gets the digest of a long run.
 */
takesDigest?: boolean, 
/**
 * The host takes the output as a stream of bytes.
 */
streams?: boolean, 
/**
 * A steering message is waiting already.
 */
steered: boolean, 
/**
 * Makes it a job at once.
 */
job?: JobOptions, 
/**
 * No model may learn of it.
 */
hidden?: boolean, 
/**
 * Another extension runs it, and `argv` only relays its output.
 */
relayed?: boolean, };
export type ServiceOptions = { 
/**
 * A port or a pattern.
 */
ready?: string, restart?: boolean, 
/**
 * These come only with a declaration.
 */
declared?: Declared, };
export type Declared = { hash: string, 
/**
 * The jobs that must be ready first.
 */
needs: Array<string>, cwd?: string, 
/**
 * The same as the file gives it, from the project's directory.
 */
writtenCwd?: string, env: Array<[string, string]>, 
/**
 * How a shell makes those values of `env` anew that refer to the environment.
 */
templates: Array<[string, Array<Piece>]>, 
/**
 * What the shell adds to `PORT`, if that is among them.
 */
portOffset?: number, 
/**
 * It has a directory, or other variables than its port.
 */
hasSetup: boolean, 
/**
 * The SHA-256 of `.env`, if some of its variables come from there.
 */
envFileHash?: string, 
/**
 * The names whose values `.env` has taken from the engine's environment.
 */
inherited: Array<string>, 
/**
 * The file that declares it, or that file's folder, is a link.
 */
isLinked: boolean, };
export type Step = { command: string, 
/**
 * For gates, a shell line that stands for its directory and its variables.
 */
setup: string | null, 
/**
 * Redactors will be asked about its output under this.
 */
key: string, job: JobOptions, };
export type JobOptions = { service?: ServiceOptions, name?: string, restart?: boolean, detach?: boolean, tty?: boolean, policy?: Policy, watch?: string, after?: string, 
/**
 * The job to restart, whose options stand in for those that are absent.
 */
replaces?: JobId, 
/**
 * A restart runs in the shell of the job that it replaces, since the caller has none that the user has chosen.
 */
keepsShell?: boolean, answer?: Delivery, isAgent?: boolean, };
export type Logs = { job: string, tail?: number, offset?: number, limit?: number, grep?: string, context?: number, maxBytes?: number, 
/**
 * What a script reads may never reach the model, so it has a place of its own in the log.
 */
byScript?: boolean, };
export type Input = { job: string, text: string, 
/**
 * Their names, apart by spaces.
 */
keys: string, byScript: boolean, 
/**
 * What the model's own commands run in, if that is known.
 */
shell?: ShellSetup, };
export type ShellSetup = { program: string, 
/**
 * The text that the host puts before each command, with its newline.
 */
prefix: string, 
/**
 * It is absent where there is no extension that could have changed it.
 */
env?: Array<[string, string]>, };
export type Watch = { job: string, 
/**
 * `"ready"`, or a regular expression.
 */
until?: string, };
export type NoticeRequest = { endings: Array<JobId>, waits: Array<FinishedWait>, 
/**
 * The jobs whose incidents are due.
 */
incidents: Array<JobId>, 
/**
 * The jobs whose `watch` has matched.
 */
matches: Array<JobId>, };
export type FinishedWait = { seconds: number, reason?: string, job?: JobId, until?: string, 
/**
 * Absent if the time ran out.
 */
met?: Met, };
export type ViewRequest = { 
/**
 * The logs of several are merged, and their lines numbered as one log's.
 */
jobs: Array<JobId>, 
/**
 * Absent for the end.
 */
first?: number, count: number, 
/**
 * Its terminal's screen rather than its log, while it has one.
 */
screen: boolean, };
export type AsideRequest = { starts: Array<JobId>, 
/**
 * Those that may have crashed, or have reacted to an edit.
 */
reactions: Array<JobId>, errors: Array<JobId>, matches: Array<JobId>, };
export type Aside = { telling: Telling, 
/**
 * For the person.
 */
lines: Array<string>, 
/**
 * The jobs of which it tells an error.
 */
alerted: Array<JobId>, };
export type Met = { "urls": Array<string> } | { "line": number };
export type Greeting = { protocol: string, settings: Settings, waitTools: boolean, features: Array<string>, noticesWaitForRunEnd: boolean, configPath: string, configProblems: Array<string>, storeWarnings: Array<string>, systemWarning: string | null, };
export type Audience = "always" | "waiting" | "waitingForReady" | "waitingForEnd" | "unattended";
export type Incident = { name: string, audience: Audience, };
export type ToldIncident = { key: string, name: string, 
/**
 * For the person.
 */
summary: string, };
export type Attention = "asking" | "broken" | "hung" | "error" | "failure";
export type JobView = { id: JobId, key: string, 
/**
 * The name, or else the command.
 */
label: string, name: string | null, command: string, cwd: string, logPath: string, status: Status, 
/**
 * The name of its monitor's state.
 */
state: string, 
/**
 * Its state, or how it ended, for a column.
 */
stateWords: string, attention: Attention | null, 
/**
 * A list has the lowest first.
 */
rank: number, 
/**
 * How it ended, in words.
 */
outcome: Redacted | null, stoppedBy: Stopper | null, 
/**
 * A signal ended it just as a command of the model's sent one.
 */
killedByModel: boolean, startedAt: number, endedAt: number | null, 
/**
 * It has ended, but what it left still runs.
 */
lingering: boolean, anchor: string | null, inSession: boolean, 
/**
 * Whose it is, if it only shares the project.
 */
foreign: string | null, byPerson: boolean, 
/**
 * What gates must allow before the model stops it. There is none for a job that the model has started.
 */
stopCommand: string | null, hidden: boolean, tty: boolean, watches: boolean, 
/**
 * The last line that has matched its `watch`.
 */
lastMatch: number | null, after: JobId | null, 
/**
 * The job of which it is the restart.
 */
replaces: JobId | null, 
/**
 * It is meant to run on, so its errors are looked for.
 */
serves: boolean, 
/**
 * A file of its project has it as a service.
 */
isDeclared: boolean, 
/**
 * It is started again after a crash, and has been so often.
 */
restarts: boolean, crashes: number, 
/**
 * It may not have settled since the model's last edit.
 */
hasRecentEdit: boolean, 
/**
 * The model has made an edit while it ran.
 */
followsEdit: boolean, 
/**
 * One that it has not got over, and the person has not looked at.
 */
error: string | null, 
/**
 * No other living agent is responsible for telling it.
 */
ours: boolean, policy: Policy | null, 
/**
 * It is not known to run on for good.
 */
finite: boolean, 
/**
 * As last seen.
 */
urls: Array<string>, incident: Incident | null, detached: boolean, seen: boolean, told: boolean, };
export type Receipt = { 
/**
 * The job's.
 */
key: string, 
/**
 * The text tells how the job ended, with the lines that matter.
 */
ending: boolean, 
/**
 * The names of the incidents and errors that it tells, or would if they came about, and `start` for that.
 */
incidents?: Array<string>, 
/**
 * The line up to which it has been told the matches of the job's `watch`.
 */
matched_to?: number, 
/**
 * The first and last line of each run that it was shown, in order. A tail or a digest leaves lines out.
 */
shown_lines?: Array<[number, number]>, };
export type Telling = { text: Redacted, receipts: Array<Receipt>, };
export type Reply = { telling: Telling, 
/**
 * The structured result.
 */
data: JsonValue, 
/**
 * One line for the person.
 */
summary: Redacted, 
/**
 * What may still run after a stop. The text has these too.
 */
warnings: Array<Redacted>, 
/**
 * It tells what a notice would have woken the model for, so a wait after it must not hold it back.
 */
isNews: boolean, };
export type RunOutcome = { "kind": "job", id: JobId, reply: Reply, 
/**
 * What a restart stopped, which precedes the reply.
 */
replaced: Telling, 
/**
 * `AwaitStart` may have more to say.
 */
isStarting: boolean, } | { "kind": "finished", snapshot: Snapshot, 
/**
 * Absent if it was aborted or timed out.
 */
exitCode: number | null, 
/**
 * The one that ended the shell itself.
 */
signal: number | null, timedOut: boolean, longOutput: [string, boolean] | null, 
/**
 * Stands in for the output of a long run.
 */
digest: Redacted | null, 
/**
 * What the model should know besides, such as leftovers.
 */
note: Redacted | null, leftovers: JobId | null, };
export type Checked = { job: JobId, 
/**
 * Its id, and its name if it has one.
 */
label: Redacted, 
/**
 * Present if there is nothing to wait for.
 */
reply: Reply | null, 
/**
 * The last line that matches, though the model has been shown it.
 */
stale: number | null, };
export type Watched = { met: Met, 
/**
 * It held when the watch began.
 */
already: boolean, };
export type Notice = { telling: Telling, 
/**
 * For each of the endings that fit, the cause if it is a failure.
 */
endings: Array<string | null>, 
/**
 * One line for the person about each of the waits that fit.
 */
waits: Array<string>, 
/**
 * The same for the matches.
 */
matches: Array<string>, incidents: Array<ToldIncident>, };
export type View = { 
/**
 * With their colours.
 */
rows: Array<[number, string]>, 
/**
 * In merged logs, the name of each row's job, in its colour.
 */
labels: Array<string>, 
/**
 * Its column, if the rows are a screen's.
 */
cursor: number | null, lines: number, 
/**
 * Of each log.
 */
bytes: Array<number>, };
export type Message = { "type": "answer", request: number, value: JsonValue, } | { "type": "failure", request: number, error: Redacted, } | { "type": "fault", request: number, error: Redacted, didNothing: boolean, } | { "type": "starting", request: number, } | { "type": "ask", request: number, ticket: number, question: Question, } | { "type": "progress", request: number, snapshot: Snapshot, } | { "type": "job", job: JobView, } | { "type": "removed", job: JobId, };
export type JobReport = { id: JobId, status: Status, state: string, reason?: Redacted, exit_code?: number, command: Redacted, name?: Redacted, cwd: Redacted, pid: number, started_at_ms: number, runtime_seconds: number, log_path: Redacted, lines: number, dropped_bytes: number, detached: boolean, urls: Array<Redacted>, 
/**
 * How many processes still run after the shell's exit.
 */
leftovers: number, silent_seconds?: number, unfinished_line?: Redacted, };
export type JobList = { jobs: Array<JobReport>, };
export type Started = { job_id: JobId, running: boolean, pid: number, log_path: Redacted, output: Redacted, urls: Array<Redacted>, };
export type Output = { job_id: JobId, status: Status, lines: number, output: Redacted, matches?: number, };
export type Answer = { job_id: JobId, status: Status, answer?: Redacted, answer_path?: Redacted, };
export type Waiting = { waiting: boolean, seconds?: number, job?: JobReport, };
export interface Answers {
  hello: Greeting;
  configure: Settings;
  guidance: Redacted | null;
  run: RunOutcome;
  services: Array<string>;
  serviceOf: string | null;
  planUp: Array<Step>;
  serviceScript: string;
  awaitUp: Reply;
  down: string;
  save: string;
  hurry: number;
  cancel: boolean;
  redact: Redacted;
  respond: boolean;
  status: Reply;
  logs: Reply;
  ensureMayStop: null;
  stop: Reply;
  input: Reply;
  linesOf: CompletedLines | null;
  jobForHooks: JobForHooks;
  directoryOf: string | null;
  answer: Reply;
  describe: Array<Description>;
  slice: Slice;
  type: null;
  detach: null;
  lookup: JobId;
  survey: Array<[JobId, string]>;
  edit: boolean;
  awaitReactions: null;
  aside: Aside | null;
  awaitStart: Reply;
  check: Checked;
  watch: Watched | null;
  notice: Notice;
  reminder: Redacted | null;
  mark: null;
  remove: number;
  view: View;
  find: number | null;
  awaitOutput: boolean;
  export: Redacted;
  shutdown: null;
}
