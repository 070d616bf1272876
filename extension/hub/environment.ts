/** An environment as the engine takes it. */
export function pairsOf(env: Record<string, string | undefined>): [string, string][] {
  return Object.entries(env).filter((pair): pair is [string, string] => pair[1] !== undefined);
}
