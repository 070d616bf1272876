// Generated from the Rust types by `npm run generate`.
export type Plan = { 
/**
 * The program and the arguments that start Pi.
 */
pi: Array<string>, work: Work, };
export type Work = { "delegate": { child: Child, task: Task, } } | { "fusion": Fusion } | { "attested": Attested };
export type Child = { provider: string, model: string, 
/**
 * It picks another model for each request, and its messages name that one.
 */
isVirtual?: boolean, 
/**
 * Absent if the model doesn't say.
 */
contextTokens?: number, tools?: Array<string>, loadsExtensions?: boolean, maxTurns?: number, maxToolCalls?: number, thinking?: string, extraArguments?: Array<string>, };
export type Task = { 
/**
 * Each speaker and what they said.
 */
conversation: Array<[string, string]>, request: string, };
export type Fusion = { candidates: Array<Child>, evaluator: Child, merger: Child, task: Task, sources: Array<Source>, 
/**
 * The program and the arguments that run `extension/pi/agents/pages/main.js`.
 */
fetcher: Array<string>, 
/**
 * What the merger is to write.
 */
product: string, };
export type Source = { url: string, purpose: string, };
export type Attested = { child: Child, prompt: string, reportPath: string, };
