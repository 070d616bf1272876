// A command's directory, as hooks are told it and as they leave it. They take it to be the project's.
import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";

export function otherThanProject(directory: string, project: string): string | undefined {
  return directory === project || directory === realpathSync(project) ? undefined : directory;
}

/** Whether gates have put a directory in the place of the `shown` one that does not hold it. */
export function isMovedAway(shown: string | undefined, left: string | undefined, project: string): boolean {
  if (left === shown) return false;
  const pathOf = (directory = "."): string => {
    const path = resolve(project, directory);
    return join(existsSync(path) ? realpathSync(path) : path, "/");
  };
  return !pathOf(shown).startsWith(pathOf(left));
}
