// Some packages only pass requests to a native program, which they keep running. Here a command gets its input at
// its start and gives its output at its end, so they would hang or fail obscurely. This makes them say why.
// Importing one still works, since many packages import esbuild or TypeScript and never call it.

const ESBUILD =
  "it keeps talking to a native program. Run that as a command in the container: `npx esbuild FILE`. " +
  "TypeScript needs no build here: import the .ts file";
const TYPESCRIPT =
  "from version 7 on, the compiler is a native program. Run that as a command in the container: `npx tsc`. " +
  "For the compiler's API, install typescript@5. To run a .ts file, just import it";
const ESBUILD_FUNCTIONS = ["build", "transform", "formatMessages", "analyzeMetafile"];
const TYPESCRIPT_5_NAMES = `transpile transpileModule createProgram createSourceFile createCompilerHost factory sys
  createLanguageService createPrinter forEachChild readConfigFile ModuleKind ScriptTarget SyntaxKind`.split(/\s+/);

const unsupported = (name, advice) => require("errors").unsupported(name, advice);

function refuseEsbuild(module) {
  // With this setting, each Sync function runs one whole command, which works.
  const syncWorks = require("process-env").ESBUILD_WORKER_THREADS === "0";
  const names = [...ESBUILD_FUNCTIONS, "context", ...(syncWorks ? [] : ESBUILD_FUNCTIONS.map((name) => `${name}Sync`))];
  const exports = require("errors").unsupportedMembers({ ...module.exports }, "esbuild", names, ESBUILD);
  module.exports = Object.defineProperties(exports, { __esModule: { value: true }, default: { value: exports } });
}

// The package's main file exports only its version.
function refuseTypeScript({ exports }) {
  for (const name of TYPESCRIPT_5_NAMES) {
    Object.defineProperty(exports, name, {
      get() {
        throw unsupported(`typescript.${name}`, TYPESCRIPT);
      },
    });
  }
}

const AMENDMENTS = [
  ["/node_modules/esbuild/lib/main.js", refuseEsbuild],
  ["/node_modules/typescript/lib/version.cjs", refuseTypeScript],
];

// For a CommonJS module that has just run.
function amend(module, path) {
  for (const [ending, refuse] of AMENDMENTS) if (path.endsWith(ending)) refuse(module);
}

// The clients of TypeScript's new API are ES modules, and are of no use without the program.
function checkLoadable(path) {
  if (/\/node_modules\/typescript\/dist\/api\/a?sync\/client\.js$/.test(path)) {
    throw unsupported("The API of TypeScript 7", TYPESCRIPT);
  }
}

module.exports = { amend, checkLoadable };
