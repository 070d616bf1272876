// What bringing services up costs beyond their own starts.
import { once } from "node:events";
import { createServer } from "node:net";
import { inWorld, median, ms, race, row, timed } from "./measure.ts";

const COUNT = 20;
const OWN_START_MS = 300;

async function freePorts(): Promise<number[]> {
  const servers = Array.from({ length: COUNT }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

const listener = (port: number): string =>
  `perl -MSocket -e 'socket(S, AF_INET, SOCK_STREAM, 0); bind(S, sockaddr_in(${port}, INADDR_LOOPBACK)); listen(S, 1); sleep 600'`;

/** They are ready by a port, by a line and by their success, in turn. */
function servicesOf(chain: number, ports: number[]): object {
  const service = (port: number, at: number): [string, object] => {
    const { command, ready } = [
      { command: `exec ${listener(port)}`, ready: port },
      { command: "echo started; exec sleep 600", ready: "started" },
      { command: "true" },
    ][at % chain === chain - 1 ? at % 2 : at % 3];
    const after = at % chain > 0 ? `s${at - 1}` : undefined;
    return [`s${at}`, { command: `sleep ${OWN_START_MS / 1000}; ${command}`, ready, after }];
  };
  return Object.fromEntries(ports.map(service));
}

export async function services(): Promise<void> {
  for (const chain of [5, COUNT]) {
    await inWorld({}, async (world) => {
      world.write(".pi/pi-bg-handoff.json", JSON.stringify({ services: servicesOf(chain, await freePorts()) }));
      const pi = await world.pi();
      const up = async (bringUp: () => Promise<string>): Promise<number> => {
        let said = "";
        const time = await timed(async () => (said = await bringUp()));
        await world.cli("down");
        if (said.match(/ (ready|done)/g)?.length !== COUNT) throw new Error(said);
        return time - chain * OWN_START_MS;
      };
      const { inPi, inShell } = await race(5, {
        inPi: () => up(() => pi.command("/bg up")),
        inShell: () => up(async () => (await world.cli("up")).stdout),
      });
      const work = `\`/bg up\` of ${COUNT} services in chains of ${chain}, beyond their own ${chain * OWN_START_MS} ms`;
      row(work, ms(median(inPi)), `the command line: ${ms(median(inShell))}`);
    });
  }
}
