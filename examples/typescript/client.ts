// A computerd client made from the schema alone. Usage: node dist/client.js SOCKET [CODE]

import { connect } from "node:net";
import { inspect } from "node:util";
import { Computer, type Failure, HostModule, type Workspace$Client } from "./build/computer.js";
import { connectionOver } from "./transport.js";
import { read, write } from "./values.js";

type Functions = Record<string, (...args: unknown[]) => unknown>;

function check<T extends { _hasFailure(): boolean; failure: Failure }>(answer: T): T {
  if (answer._hasFailure()) throw new Error(`${answer.failure.code}: ${answer.failure.message}`);
  return answer;
}

async function provide(workspace: Workspace$Client, name: string, functions: Functions): Promise<void> {
  const module = new HostModule.Server({
    async call(params, reply) {
      try {
        const value = await functions[params.function](...(read(params.args) as unknown[]));
        write(reply._initValue(), value);
      } catch (error) {
        reply._initError().message = error instanceof Error ? error.message : String(error);
      }
    },
  });
  const request = workspace.provide((params) => {
    const names = Object.keys(functions);
    const described = params._initFunctions(names.length);
    names.forEach((each, at) => (described.get(at).name = each));
    params.name = name;
    params.packed = true;
    params.module = module.client();
  });
  check(await request.promise());
}

async function evaluate(workspace: Workspace$Client, session: string, source: string): Promise<unknown> {
  const repl = workspace.repl((params) => (params.name = session)).getRepl();
  const request = repl.eval((params) => Object.assign(params, { source, packed: true }));
  const { outcome } = check(await request.promise());
  if (outcome._hasError()) throw new Error(outcome.error.stack || outcome.error.message);
  return outcome._hasValue() ? read(outcome.value) : undefined;
}

const PRICES = new Map<unknown, number>([
  ["tea", 400],
  ["cake", 650],
]);

const shop: Functions = {
  quote(item) {
    const cents = PRICES.get(item);
    if (cents === undefined) throw new Error(`we do not sell ${item}`);
    return { item, cents };
  },
  echo: (value) => value,
};

const CELL = `
  import { quote } from "ws:shop";
  globalThis.runs = (globalThis.runs ?? 0) + 1;
  const quotes = await Promise.all(["tea", "cake"].map((item) => quote(item)));
  const refusal = await quote("gin").catch((error) => error.message);
  ({ runs, total: quotes[0].cents + quotes[1].cents, refusal })
`;

const [path, source = CELL] = process.argv.slice(2);
if (!path) {
  console.error("usage: node dist/client.js SOCKET [CODE]");
  process.exit(2);
}
const socket = connect(path);
try {
  const computer = connectionOver(socket).bootstrap(Computer);
  const workspace = computer.workspace((params) => (params.name = "typescript-example")).getWorkspace();
  await provide(workspace, "ws:shop", shop);
  console.log(inspect(await evaluate(workspace, "main", source), { depth: null, breakLength: Infinity }));
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
} finally {
  socket.end();
}
