// The arguments of `/bg`: options, and then a shell command, which is left as it was typed.
import type { JobOptions } from "../engine/protocol.ts";

export const START_USAGE =
  "Usage: /bg [--name N] [--tty] [--detach] [--after JOB[:ready]] [--service] [--ready PORT|PATTERN] <command>";

const OPTION = /^(-[^\s=]*)(=?)/;
const VALUE = /^(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s"']\S*))(?=\s|$)/;

export function parseStart(line: string): { command: string; job: JobOptions } {
  const job: JobOptions = {};
  let rest = line.trim();
  const take = (pattern: RegExp): (string | undefined)[] => {
    const found = pattern.exec(rest) ?? [];
    rest = rest.slice(found[0]?.length ?? 0).trimStart();
    return found;
  };
  const takeValue = (option: string): string => {
    const [, double, single, bare] = take(VALUE);
    const value = double?.replace(/\\(["\\])/g, "$1") ?? single ?? bare;
    if (!value?.trim() || bare?.startsWith("--")) throw new Error(`${option} needs a value. ${START_USAGE}`);
    return value;
  };
  for (let [, option, equals] = take(OPTION); option && option !== "--"; [, option, equals] = take(OPTION)) {
    if (option === "--name" || option === "-n") job.name = takeValue(option);
    else if (option === "--after") job.after = takeValue(option);
    else if (option === "--ready") job.service = { ready: takeValue(option) };
    else if (equals) throw new Error(`${option} takes no value. ${START_USAGE}`);
    else if (option === "--service") job.service ??= {};
    else if (option === "--tty") job.tty = true;
    else if (option === "--detach") job.detach = true;
    // pi-background-tasks takes these two, which only label a job there.
    else if (option !== "--agent" && option !== "--script")
      throw new Error(`There is no option ${option}. ${START_USAGE}`);
  }
  if (!rest) throw new Error(`The command is missing. ${START_USAGE}`);
  return { command: rest, job };
}
