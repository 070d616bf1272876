// What an executable's headers say of where it will run.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";

const ELF_MACHINES: Record<number, string> = { 62: "x64", 183: "arm64" };
const MACH_PROCESSORS: Record<number, string> = { 16777223: "x64", 16777228: "arm64" };
const INTERPRETER = 3;
const SHARED_OBJECT = 3;
const [LOAD_LIBRARY, SIGNATURE, BUILD_VERSION] = [0xc, 0x1d, 0x32];

export function describeElf(file: Buffer): string {
  assert.equal(file.toString("latin1", 0, 5), "\x7fELF\x02", "it is no 64-bit ELF file");
  const [at, size, count] = [Number(file.readBigUInt64LE(32)), file.readUInt16LE(54), file.readUInt16LE(56)];
  const segments = Array.from({ length: count }, (_, index) => file.readUInt32LE(at + index * size));
  const linking = segments.includes(INTERPRETER) ? "dynamic" : "static";
  const placing = file.readUInt16LE(16) === SHARED_OBJECT ? "position-independent" : "at a fixed address";
  return `linux-${ELF_MACHINES[file.readUInt16LE(18)]}, ${linking}, ${placing}`;
}

/** Whether each page still has the hash that was signed, as it would not if it were stripped afterwards. */
function isSignatureValid(file: Buffer, at: number): boolean {
  const directory = file.subarray(at + file.readUInt32BE(at + 16));
  const [hashesAt, pages, limit] = [16, 28, 32].map((field) => directory.readUInt32BE(field)) as [
    number,
    number,
    number,
  ];
  const page = 2 ** directory.readUInt8(39);
  const matches = (_: unknown, index: number): boolean =>
    createHash("sha256")
      .update(file.subarray(index * page, Math.min(limit, (index + 1) * page)))
      .digest()
      .equals(directory.subarray(hashesAt + 32 * index).subarray(0, 32));
  return directory.readUInt32BE(0) === 0xfade0c02 && limit === at && Array.from({ length: pages }).every(matches);
}

export function describeMachO(file: Buffer): string {
  assert.equal(file.readUInt32LE(0), 0xfeedfacf, "it is no 64-bit Mach-O file");
  let [minimum, signature] = ["unknown", "unsigned"];
  for (let [left, at] = [file.readUInt32LE(16), 32]; left > 0; left--, at += file.readUInt32LE(at + 4)) {
    const [command, first] = [file.readUInt32LE(at), file.readUInt32LE(at + 8)];
    if (command === BUILD_VERSION) minimum = `${file.readUInt16LE(at + 14)}.${file.readUInt8(at + 13)}`;
    if (command === SIGNATURE) signature = isSignatureValid(file, first) ? "signed" : "with a broken signature";
    if (command === LOAD_LIBRARY)
      assert.match(file.toString("latin1", at + first, at + first + 9), /^\/(usr\/lib|System)\//);
  }
  return `darwin-${MACH_PROCESSORS[file.readUInt32LE(4)]}, macOS ${minimum}, ${signature}`;
}
