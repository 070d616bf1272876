// Whether a line may be typed that the gates have changed. It is typed as it was, so no change can take effect.

/** It may if they have only put around it what they have put around its job's command, such as a sandbox. */
export function isOnlyWrapped(line: string, changed: string, jobCommand: string): boolean {
  // A short line may also occur within the wrapper's own text.
  for (let at = 0; at + line.length <= changed.length && jobCommand.startsWith(changed.slice(0, at)); at++) {
    if (changed.startsWith(line, at) && jobCommand.endsWith(changed.slice(at + line.length))) return true;
  }
  return false;
}
