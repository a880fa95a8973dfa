// Sucrase trusts that its input is valid, and passes on what it cannot translate. Neither may go unnoticed.
const { IdentifierRole, TokenType: tt } = require("sucrase");

const DECORATORS = "Decorators are not supported: call the function yourself, as in `Thing = decorate(Thing)`";
const FUNCTION_PREFIXES = new Set(["export", "default", "async"]);

// It would read `f(size: 3)` as `f(size)`, with a type.
function refuseAnnotatedValue(tokens, first) {
  const { all } = tokens;
  if (all[first].type !== tt.colon && all[first].type !== tt.question) return;
  const bracket = all[tokens.enclosing[first]]?.type;
  const { type, identifierRole } = all[first - 1];
  const isParameter = type === tt.name ? identifierRole !== IdentifierRole.Access : type !== tt.string && type !== tt.num;
  if (!isParameter && (bracket === tt.parenL || bracket === tt.bracketL)) {
    tokens.fail(first, `Unexpected token '${tokens.spelling(first)}'`);
  }
}

// It would drop a function whose body is missing, as if that were an overload.
function refuseLoneSignature(tokens, first, next) {
  for (let i = first; i < next; i++) {
    if (tokens.all[i].type !== tt._function || tokens.enclosing[i] !== tokens.enclosing[first]) continue;
    let before = i - 1;
    while (FUNCTION_PREFIXES.has(tokens.spelling(before))) before--;
    if (tokens.spelling(before) === "declare") continue;
    let following = next;
    while (FUNCTION_PREFIXES.has(tokens.spelling(following))) following++;
    if (!tokens.isCode(following, tt._function)) tokens.fail(i, "This function has no body");
  }
}

// It would read `import { a b }` as `import { type b }`.
function refuseStrayName(tokens, first) {
  const brace = tokens.enclosing[first];
  const keyword = tokens.all[brace - (tokens.spelling(brace - 1) === "," ? 3 : 1)]?.type;
  const isList = tokens.isCode(brace, tt.braceL) && (keyword === tt._import || keyword === tt._export);
  if (isList && tokens.spelling(first) !== "type") tokens.fail(first, "Expected a comma", false);
}

function refuseMisreadings(tokens) {
  for (const at of tokens.ofType(tt.at)) tokens.fail(at, DECORATORS);
  for (const [first, next] of tokens.typeRuns()) {
    refuseAnnotatedValue(tokens, first);
    refuseLoneSignature(tokens, first, next);
    refuseStrayName(tokens, first);
  }
}

module.exports = { DECORATORS, refuseMisreadings };
