// Whatever the runtime lacks or the system refuses, bash keeps working.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash, call } from "../support/model.ts";
import { lacks } from "../support/programs.ts";
import {
  BINARY,
  copyOfPackage,
  LINUX_ONLY,
  LISTENER,
  refusing,
  signal,
  standalonePi,
  until,
  World,
} from "../support/world.ts";

const QUICK_WINDOW = { config: { mode: "window", windowSeconds: 0.3 } };

async function handsOffAndTells(world, pi) {
  assert.equal((await pi.bash("echo works; exit 3")).data.exit_code, 3);
  const { job_id } = (await pi.bash(`${world.gate().passed}; echo over`)).data;
  world.gate().open();
  assert.match((await pi.told())[0], new RegExp(`${job_id} completed[\\s\\S]*1: over`));
}

test("in Pi's standalone binary it works as under Node, in print mode too", async (t) => {
  const world = await World.for(t, QUICK_WINDOW);
  const program = await standalonePi(world);
  const pi = await world.pi({ program });
  await handsOffAndTells(world, pi);
  signal(await pi.engine(), "SIGSTOP");
  assert.deepEqual([(await pi.bash("echo works")).text, pi.said()], ["works\n", []]);

  world.model.script.push(bash("sleep 1; echo late"), "early", ({ fresh }) => /1: (.*)/.exec(fresh)[1]);
  const printing = world.spawnPi(["-p", "go"], { program });
  printing.child.stdin.end();
  assert.deepEqual([await printing.exited, printing.stdout], [0, "late\n"]);
});

test("an engine that fails its hello is not left running", async (t) => {
  const world = await World.for(t);
  const extension = copyOfPackage(world);
  const engine = `#!/bin/sh\nread hello; echo '{"type":"failure","request":1,"error":"no"}'; cat >/dev/null`;
  chmodSync(world.write("../copy/target/release/bg-handoff", engine), 0o755);
  const pi = await world.pi({ extension });
  await world.gone(/serve$|^cat/);
  assert.match(pi.said().join(), /is off/);
});

for (const calls of [
  ["subreaper", "pidfd"],
  ["chmod", "flock", "link"],
]) {
  test(`with ${calls.join(", ")} refused, commands run, jobs are told, and a stop ends orphans`, {
    skip: LINUX_ONLY.skip || lacks("python3"),
  }, async (t) => {
    const world = await World.for(t, QUICK_WINDOW);
    const pi = await world.pi({ wrapper: refusing(...calls) });
    await handsOffAndTells(world, pi);
    const scattered = `seq 900000; (sleep 601 &); (setsid sleep 602 &); (${LISTENER} &); sleep 603`;
    const taskId = (await pi.bash(scattered)).data.job_id;
    await until(async () => (await pi.tool("bg_status", { taskId })).data.jobs[0].urls.length === 1);
    assert.equal((await pi.tool("bg_logs", { taskId, offset: 450_000, limit: 1 })).data.output, "450000: 450000");
    await pi.tool("bg_kill", { taskId });
    assert.deepEqual(world.processes(/sleep|createServer/), []);
    assert.match((await pi.bash("sleep 604 &")).text, /left 1 process running/);
    assert.deepEqual(pi.said(), []);
    await pi.quit("SIGKILL");
  });
}

test("where no socket can be made, one warning says so at the start", {
  skip: LINUX_ONLY.skip || lacks("python3"),
}, async (t) => {
  const world = await World.for(t, QUICK_WINDOW);
  const pi = await world.pi({ wrapper: refusing("bind") });
  assert.match(pi.said().join(), /can make no socket here/);
  assert.match((await pi.bash("sleep 1; echo whole")).text, /^whole\n[\s\S]*could not become a background job/);
  assert.match(await pi.command("/bg-handoff doctor"), /command +ok\nhandoff +FAILED[\s\S]*keeper\[\d+\] no handoff/);
});

test("a store that can hold no socket has them in the temporary folder", LINUX_ONLY, async (t) => {
  const world = await World.for(t, QUICK_WINDOW);
  // Refuses a socket in the folder that a keeper works in, as a shared disk does.
  const source = world.write(
    "nobind.c",
    `#include <errno.h>\n#include <sys/socket.h>\n#include <sys/syscall.h>\n#include <sys/un.h>\n#include <unistd.h>
    int bind(int fd, const struct sockaddr *to, socklen_t size) {
      if (to->sa_family == AF_UNIX && ((struct sockaddr_un *)to)->sun_path[0] == '.') return errno = EOPNOTSUPP, -1;
      return syscall(SYS_bind, fd, to, size);
    }`,
  );
  assert.equal((await world.run("cc", ["-shared", "-fPIC", "-o", "nobind.so", source])).code, 0);
  world.env.LD_PRELOAD = join(world.cwd, "nobind.so");
  const pi = await world.pi();
  await pi.bash("sleep 600");
  const folder = world.record("j1").socket_folder;
  assert.deepEqual([readdirSync(folder), (await world.cli("kill", "j1")).code], [["socket"], 0]);
  assert.ok(!existsSync(folder));
});

test("at the limit of descriptors, bg_run refuses and bash runs in the foreground", async (t) => {
  const world = await World.for(t, QUICK_WINDOW);
  const pi = await world.pi({ wrapper: ["bash", "-c", 'ulimit -n 256; exec "$@"', "-"] });
  const starts = await pi.turn(
    Array.from({ length: 250 }, (_, at) => call("bg_run", { command: `exec sleep ${1000 + at}` })),
  );
  assert.ok(starts.slice(0, 230).every((result) => !result.isError));
  assert.match(starts.at(-1).text, /^Nothing was started: .* `ulimit -n` allows/);
  const batch = await pi.turn(Array.from({ length: 30 }, () => bash("sleep 0.5; echo x >>runs; echo whole")));
  assert.ok(
    batch.every((result) => result.text.startsWith("whole\n")),
    JSON.stringify(batch),
  );
  assert.equal(world.read("runs"), "x\n".repeat(30));
});

test("when keepers can't be started, and when the engine is gone too, Pi's own bash runs each command once", async (t) => {
  const world = await World.for(t);
  const extension = copyOfPackage(world, BINARY);
  const pi = await world.pi({ extension });
  const binary = join(extension, "target/release/bg-handoff");
  const runs = async () => assert.equal((await pi.bash("echo x >>runs; echo $PPID")).text, `${pi.child.pid}\n`);
  chmodSync(binary, 0o644);
  await runs();
  await runs();
  assert.match(
    (await pi.tool("bg_run", { command: "echo x >>runs" })).text,
    /cannot start a process.*Nothing was started/,
  );
  assert.match(readFileSync(join(world.store, "faults.log"), "utf8"), /engine\[\d+\] it cannot start a process/);
  rmSync(binary);
  signal(await pi.engine(), "SIGKILL");
  await world.gone(/serve$/);
  await runs();
  assert.deepEqual([world.read("runs"), pi.said().length], ["x\nx\nx\n", 1]);
  assert.match(pi.said()[0], /Pi's own bash runs commands.*doctor/);
});

test("a command gets the umask, limits and niceness that Pi has now", { skip: lacks("prlimit") }, async (t) => {
  const world = await World.for(t);
  const change = `pi.registerCommand("change", { handler: async () => { process.umask(0o077); setPriority(7); } });`;
  const pi = await world.pi({ args: world.extension("change", change, 'import { setPriority } from "node:os";') });
  await pi.bash("true");
  await pi.command("/change");
  await world.run("prlimit", ["--pid", String(pi.child.pid), "--nofile=300:400"]);
  assert.equal((await pi.bash("umask; ulimit -Sn; ulimit -Hn; nice")).text, "0077\n300\n400\n7\n");
});

/** The limit of processes doesn't bind root. */
const AS_USER = process.getuid() === 0 ? ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] : ["env"];
const hasUser = process.platform === "linux" && spawnSync(AS_USER[0], [...AS_USER.slice(1), BINARY, "-V"]).status === 0;

test("an engine that can start no thread still tells and stops its jobs, and bash works", {
  skip: !hasUser || lacks("prlimit"),
}, async (t) => {
  const world = await World.for(t, QUICK_WINDOW);
  await world.run("chmod", ["-R", "a+rwX", world.dir]);
  const pi = await world.pi({ wrapper: AS_USER });
  await pi.tool("bg_run", { command: "sleep 600" });
  const from = await pi.begin(bash(`touch started; ${world.gate().passed}`));
  await until(() => existsSync(join(world.cwd, "started")));
  assert.equal(
    (await world.run(AS_USER[0], [...AS_USER.slice(1), "prlimit", "--pid", String(await pi.engine()), "--nproc=1"]))
      .code,
    0,
  );
  await pi.results(from);
  world.gate().open();
  assert.match((await pi.told())[0], /j2 completed/);
  assert.equal((await pi.bash("echo works")).text, "works\n");
  assert.match(pi.said().join(), /cannot start a thread/);
  assert.equal((await pi.tool("bg_kill", { taskId: "j1" })).data.status, "killed");
});

test("the doctor tries this machine in a scratch store, and a trace holds neither output nor environment", async (t) => {
  const world = await World.for(t, { env: { PI_BG_HANDOFF_DEBUG: "1", SECRET: "hunter2" } });
  const pi = await world.pi();
  await pi.turn(bash("echo $SECRET"), call("bg_run", { command: "echo $SECRET; sleep 600" }));
  const report = await pi.command("/bg-handoff doctor");
  assert.match(
    report,
    /^Pi \d.* on Node .*\nbg-handoff \d.*\n.*\ncommand +ok\nhandoff +ok\nstop +ok\nterminal +ok\nport +ok\nstore +ok\n/,
  );
  assert.match(report, /1 job in .*\n {2}j1: keeper protocol \d+\nrecent faults: none$/);
  signal(world.record("j1").keeper.pid, "SIGKILL");
  await pi.told();
  const { code, stdout } = await world.cli("doctor");
  assert.ok(code === 0 && /recent faults:\n.* ago: .*a keeper ended with signal: 9/.test(stdout), stdout);
  const trace = readFileSync(join(world.store, "trace.log"), "utf8");
  assert.ok(/engine.*"run"[\s\S]*keeper.*Spawn/.test(trace) && !/hunter2/.test(trace), trace);
  assert.deepEqual(
    readdirSync(world.env.TMPDIR).filter((name) => name.startsWith("bg-handoff")),
    [],
  );
});
