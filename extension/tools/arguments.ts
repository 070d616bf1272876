// Tools' arguments as plain JSON Schema. TypeBox would build the same, at a cost to every start of Pi.

/** `T` is the type of its value. */
export interface Argument<T> {
  schema: object;
  isOptional?: true;
  readonly typed?: () => T;
}

export type Arguments = Record<string, Argument<unknown>>;
export type Values<A extends Arguments> = { [Name in keyof A]: A[Name] extends Argument<infer T> ? T : never };

export const text: Argument<string> = { schema: { type: "string" } };
export const number: Argument<number> = { schema: { type: "number" } };
export const flag: Argument<boolean> = { schema: { type: "boolean" } };

export const maybe = <T>({ schema }: Argument<T>): Argument<T | undefined> => ({ schema, isOptional: true });
export const oneOf = <T extends string>(...words: T[]): Argument<T> => ({ schema: { type: "string", enum: words } });
export const listOf = <T>({ schema }: Argument<T>): Argument<T[]> => ({ schema: { type: "array", items: schema } });

export function objectOf<A extends Arguments>(fields: A): Argument<Values<A>> {
  const required = Object.keys(fields).filter((name) => !fields[name]?.isOptional);
  const properties = Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, field.schema]));
  return { schema: { type: "object", ...(required.length > 0 && { required }), properties } };
}

/** For a host that checks nothing itself. Quoted numbers and flags are converted, and `null` is the same as nothing. */
export function checked(parameters: object, given: Record<string, unknown>): Record<string, unknown> {
  const { properties, required = [] } = parameters as {
    properties: Record<string, { type: string }>;
    required?: string[];
  };
  const args = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== null && value !== undefined));
  for (const [name, { type }] of Object.entries(properties)) {
    const [value, text] = [args[name], String(args[name])];
    if (value === undefined && !required.includes(name)) continue;
    if (type === "number" && text.trim() && Number.isFinite(Number(text))) args[name] = Number(text);
    else if (type === "boolean" && /^(true|false)$/i.test(text)) args[name] = /^true$/i.test(text);
    else if (type === "string" && ["string", "number"].includes(typeof value)) args[name] = text;
    else throw new Error(`${name} must be a ${type}.`);
  }
  return args;
}

/** Later reads and notices show these. A gate that puts a secret into one may mask it only in that call's result. */
const LASTING_ARGUMENTS = ["text", "watch", "until", "name", "description", "reason"];

/** `writtenAs` gives an argument as the model has sent it, if that is known. */
export function ensureUnchanged(args: Record<string, unknown>, writtenAs: (name: string) => string | undefined): void {
  for (const name of LASTING_ARGUMENTS) {
    const written = writtenAs(name);
    if (written === undefined || typeof args[name] !== "string" || args[name] === written) continue;
    const outcome = name === "text" ? "Nothing was typed." : "Nothing was done.";
    throw new Error(`${outcome} Another extension changes the ${name} argument, so give that to a shell command.`);
  }
}
