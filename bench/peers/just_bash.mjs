// The first line of input gives the files, and each later one a command.
import { createInterface } from "node:readline";
import { Bash } from "just-bash";

let bash;
for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  const result = bash ? await bash.exec(request) : { stdout: "", stderr: "" };
  bash ??= new Bash({ files: request, cwd: "/workspace" });
  console.log(JSON.stringify(result.stderr + result.stdout));
}
