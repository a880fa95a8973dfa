// Paths are relative to the top of the repository, where `make lint` runs eslint.
import js from "@eslint/js";
import globals from "globals";

const GUEST = "computerd/isolate/js";
const readonly = (...names) => Object.fromEntries(names.map((name) => [name, "readonly"]));
const ENGINE_GLOBALS = readonly("atob", "btoa", "DOMException", "InternalError", "queueMicrotask");

export default [
  { ignores: ["**/.venv/", "build/", "dist/", "computerd/isolate/bundles/"] },
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: { "no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }] },
  },
  {
    // Guest files are strict function bodies. Platform globals such as Buffer are not in their scope.
    files: [`${GUEST}/**/*.js`],
    languageOptions: {
      sourceType: "commonjs",
      parserOptions: { ecmaFeatures: { impliedStrict: true } },
      globals: { ...globals.builtin, ...ENGINE_GLOBALS, ...readonly("host"), global: "off" },
    },
  },
  { files: [`${GUEST}/core/**/*.js`], languageOptions: { globals: readonly("engine") } },
  // Everything else runs under Node, or as a cell, which has Node's globals.
  { ignores: [`${GUEST}/**`], languageOptions: { globals: globals.node } },
];
