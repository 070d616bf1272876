// Puts together text for the model from parts that the engine has redacted. No plain `string` is taken.
import type { Redacted } from "./engine/protocol.ts";

/** A type such as `"Pi" | "OpenCode"`, whose every value is in the source. */
type Literal<T> = T extends string ? (string extends T ? never : T) : never;

/** What may stand in a result or a frame: each of its texts is redacted, or a literal. */
export type Sendable<T> = T extends Redacted | number | boolean | null | undefined
  ? T
  : T extends string
    ? Literal<T>
    : { [Key in keyof T]: Sendable<T[Key]> };

/** A tag for templates. */
export function words<Parts extends (string | number)[]>(
  literals: TemplateStringsArray,
  ...parts: Parts & Sendable<Parts>
): Redacted {
  return String.raw({ raw: literals }, ...parts) as Redacted;
}

/** Empty parts are left out. */
export function joined(parts: Redacted[], separator: " " | "\n"): Redacted {
  return parts.filter(Boolean).join(separator) as Redacted;
}

export function shortened(text: Redacted, length: number): Redacted {
  return text.slice(0, length) as Redacted;
}

export function asJson<T>(value: T & Sendable<T>): Redacted {
  return JSON.stringify(value) as Redacted;
}

/** For what its reader has given us in this very call, and so knows already. */
export function echoed(argument: string): Redacted {
  return argument as Redacted;
}
