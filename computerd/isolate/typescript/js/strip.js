// From TypeScript to a list of edits that make it JavaScript. Sucrase reads it, and says what each token becomes.
const sucrase = require("sucrase");
const { findMergeable, rewriteEnums } = require("enums");
const { eraseTypeExports } = require("exports");
const { findNamespaces, maskNamespaces, rewriteNamespaces } = require("namespaces");
const { parse } = require("parsing");
const { declareParameterProperties } = require("parameters");
const { keepStatementsApart } = require("separators");
const { DECORATORS, refuseMisreadings } = require("refusals");
const { Tokens } = require("tokens");

// Here whitespace stays out of the result, so that each token's output ends where the next one's starts.
class BareTokens extends sucrase.TokenProcessor {
  previousWhitespaceAndComments() {
    return "";
  }
}

function outputOfEach(tokens, scopes, keepUnusedImports) {
  const nameManager = new sucrase.NameManager(tokens.text, tokens.all);
  const helperManager = new sucrase.HelperManager(nameManager);
  const tokenProcessor = new BareTokens(tokens.text, tokens.all, false, true, helperManager);
  const options = { disableESTransforms: true, keepUnusedImports };
  sucrase.identifyShadowedGlobals(tokenProcessor, scopes, sucrase.getTSImportedNames(tokenProcessor));
  const context = { tokenProcessor, scopes, nameManager, helperManager, importProcessor: null };
  const { code, mappings } = new sucrase.RootTransformer(context, ["typescript"], false, options).transform();
  if (tokenProcessor.resultCode !== code) throw new Error("Sucrase added code that belongs to no token");
  return {
    outputs: tokens.all.map((_, i) => code.slice(mappings[i], mappings[i + 1])),
    valueNames: sucrase.getNonTypeIdentifiers(tokenProcessor, options),
  };
}

// A flat list of start, end and text. Neighbours that are erased make one edit.
function editsOf(tokens, outputs) {
  const edits = [];
  let isErasing = false;
  tokens.all.forEach((token, i) => {
    const text = (token.before ?? "") + (token.replacement ?? outputs[i]) + (token.after ?? "");
    if (text === tokens.spelling(i)) {
      isErasing = false;
    } else if (text === "" && isErasing) {
      edits[edits.length - 2] = token.end;
    } else {
      edits.push(token.start, token.end, text);
      isErasing = text === "";
    }
  });
  return edits;
}

function strip(source, keepUnusedImports) {
  const { text, headings } = maskNamespaces(source);
  const file = parse(text);
  const tokens = new Tokens(text, file.tokens);
  refuseMisreadings(tokens);
  keepStatementsApart(tokens);
  const namespaces = findNamespaces(tokens, headings);
  const isMerged = findMergeable(tokens, namespaces);
  declareParameterProperties(tokens);
  eraseTypeExports(tokens);
  rewriteNamespaces(tokens, namespaces, isMerged);
  rewriteEnums(tokens, isMerged);
  const { outputs, valueNames } = outputOfEach(tokens, file.scopes, keepUnusedImports);
  return { edits: editsOf(tokens, outputs), valueNames: keepUnusedImports ? [...valueNames] : [] };
}

// Offsets count UTF-16 units. The answer is JSON, which crosses to Python in one piece.
module.exports = (source, keepUnusedImports) => {
  try {
    return JSON.stringify(strip(source, keepUnusedImports));
  } catch (error) {
    const { pos: at = 0, followsTypes = false } = error;
    if (source[at] === "@") return JSON.stringify({ error: DECORATORS, at, followsTypes: true });
    const message = error instanceof RangeError ? "The code is nested too deeply" : error.message;
    return JSON.stringify({ error: message.replace(/ \(\d+:\d+\)$/, ""), at, followsTypes });
  }
};
