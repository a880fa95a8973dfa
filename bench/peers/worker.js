// The worker that cloudflare.py measures. A request's path names the action, and its body is the argument.
import { Workspace } from "@cloudflare/computer";
import { WorkerJavaScriptBackend } from "@cloudflare/computer/backends/worker-javascript";

function replayingModule(earlier, latest) {
  return `
    import { WorkerEntrypoint } from "cloudflare:workers";
    const earlier = [${earlier.map((source) => `async () => { ${source}\n}`)}];
    export default class extends WorkerEntrypoint {
      async resume() {
        globalThis.x = 0;
        for (const cell of earlier) await cell();
        return ${latest}
      }
    }`;
}

export class Computer {
  #actions;

  constructor({ storage }, { loader }) {
    const modules = { "ws:echo": { echo: (args) => args[0] } };
    const backends = [new WorkerJavaScriptBackend({ loader, modules })];
    const { runtime } = new Workspace({ storage, backends });
    const append = (source) => storage.sql.exec("INSERT INTO bench_cells VALUES (?)", source);
    storage.sql.exec("CREATE TABLE bench_cells (source TEXT)");

    this.#actions = {
      "/exec": async ([source, options]) => {
        const execution = await runtime.exec(source, { ...options, encoding: "utf8" });
        const { status, value, stderr } = await execution.result();
        return { status, value, stderr: stderr || undefined };
      },
      "/store": (sources) => sources.map(append).length,
      "/replay": async ([count, latest]) => {
        const rows = storage.sql.exec("SELECT source FROM bench_cells WHERE rowid <= ?", count).raw();
        const isolate = loader.load({
          compatibilityDate: "2026-05-23",
          mainModule: "cells.js",
          modules: { "cells.js": replayingModule([...rows].flat(), latest) },
          globalOutbound: null,
        });
        const value = await isolate.getEntrypoint().resume();
        append(latest);
        return value;
      },
    };
  }

  async fetch(request) {
    return Response.json(await this.#actions[new URL(request.url).pathname](await request.json()));
  }
}

export default {
  fetch: (request, { computers }) => computers.getByName("only").fetch(request),
};
