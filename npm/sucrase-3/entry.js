// The parts behind `transform`, which does not say where each token went.
export { HelperManager } from "sucrase/dist/esm/HelperManager.js";
export { default as identifyShadowedGlobals } from "sucrase/dist/esm/identifyShadowedGlobals.js";
export { default as NameManager } from "sucrase/dist/esm/NameManager.js";
export { parse } from "sucrase/dist/esm/parser/index.js";
export { IdentifierRole, isDeclaration } from "sucrase/dist/esm/parser/tokenizer/index.js";
export { TokenType } from "sucrase/dist/esm/parser/tokenizer/types.js";
export { default as TokenProcessor } from "sucrase/dist/esm/TokenProcessor.js";
export { default as RootTransformer } from "sucrase/dist/esm/transformers/RootTransformer.js";
export { getNonTypeIdentifiers } from "sucrase/dist/esm/util/getNonTypeIdentifiers.js";
export { default as getTSImportedNames } from "sucrase/dist/esm/util/getTSImportedNames.js";
export { default as State } from "sucrase/dist/esm/parser/tokenizer/state.js";
export { state } from "sucrase/dist/esm/parser/traverser/base.js";
