// From the person's keys to what is typed into a job's terminal.
import { decodeKittyPrintable, parseKey } from "@earendil-works/pi-tui";

const [PASTE_START, PASTE_END] = ["\x1b[200~", "\x1b[201~"];

/** `keys` is a key's name, since what that sends depends on the state of the job's terminal. */
export function strokeOf(data: string): { text: string; keys: string } {
  if (data.startsWith(PASTE_START)) return { text: data.slice(PASTE_START.length).replace(PASTE_END, ""), keys: "" };
  const text = decodeKittyPrintable(data) ?? data;
  const name = /\p{Cc}/u.test(text) ? parseKey(data) : undefined;
  return name ? { text: "", keys: name } : { text, keys: "" };
}
