// Sucrase takes every namespace for a type, and drops it. So it is shown `; {` in place of `namespace N {`, and
// that block then becomes `const N = {}; (function ($namespace) { const x = 1; $namespace.x = x; })(N)`.
const { IdentifierRole: roles, isDeclaration, TokenType: tt } = require("sucrase");

const NAME = String.raw`[\p{ID_Start}$_][\p{ID_Continue}$]*`;
const HEADING = new RegExp(
  String.raw`(export[ \t]+)?(?:namespace|module)[ \t]+(${NAME}(?:\.${NAME})*)(?=\s*\{)`,
  "gu",
);
const CONSTANT_ROLES = new Set([roles.BlockScopedDeclaration, roles.ObjectShorthandBlockScopedDeclaration]);
const BEFORE_A_STATEMENT = /(?:^|[;{}\n\r]|\*\/)[ \t]*$/;

// A match in a string or a comment does no harm: it starts no token, so it is never edited.
function maskNamespaces(source) {
  const headings = new Map(); // by offset
  if (!source.includes("namespace") && !source.includes("module")) return { text: source, headings };
  const text = source.replace(HEADING, (heading, exported, path, at) => {
    if (!BEFORE_A_STATEMENT.test(source.slice(Math.max(0, at - 200), at))) return heading;
    headings.set(at, { names: path.split("."), isExported: exported !== undefined, length: heading.length });
    return ";".padEnd(heading.length);
  });
  return { text, headings };
}

function holdsValues(tokens, open, headings) {
  const { all } = tokens;
  for (let i = open + 1; i < tokens.closers[open]; i++) {
    const isPunctuation = all[i].type === tt.semi || all[i].type === tt.braceR || headings.has(all[i - 1].start);
    if (!all[i].isType && !isPunctuation) return true;
  }
  return false;
}

function exportedNames(tokens, keyword) {
  const { all } = tokens;
  const kind = all[keyword + 1].type;
  const names = [];
  for (let i = keyword + 1; i < all[keyword].rhsEndIndex; i++) {
    if (all[i].isType || !isDeclaration(all[i])) continue;
    if (kind !== tt._const || all[i - 1].type === tt._enum) return [tokens.spelling(i)];
    const isOwn = CONSTANT_ROLES.has(all[i].identifierRole) && all[i].scopeDepth === all[keyword].scopeDepth;
    if (isOwn) names.push(tokens.spelling(i));
  }
  if (names.length === 0) tokens.fail(keyword, "A namespace can export only declarations");
  return names;
}

function rewriteExports(tokens, open) {
  const { all } = tokens;
  for (let i = open + 1; i < tokens.closers[open]; i++) {
    if (!tokens.isCode(i, tt._export) || tokens.enclosing[i] !== open) continue;
    if (all[i + 1].type === tt._let || all[i + 1].type === tt._var) {
      tokens.fail(i, "A namespace cannot export a variable that may change: use const, or a plain object");
    }
    const assignments = exportedNames(tokens, i).map((name) => `;$namespace.${name}=${name};`);
    all[i].replacement = ";";
    tokens.append(all[i].rhsEndIndex - 1, assignments.join(""));
  }
}

function rewriteNamespaces(tokens, headings, isMerged) {
  if (headings.size === 0) return;
  const { all } = tokens;
  const bodies = new Set();
  all.forEach((token, i) => {
    const heading = headings.get(token.start);
    if (heading === undefined || token.type !== tt.semi) return;
    token.end = token.start + heading.length;
    const [open, close] = [i + 1, tokens.closers[i + 1]];
    if (!holdsValues(tokens, open, headings)) {
      for (let j = i; j <= close; j++) all[j].replacement = j === i ? ";" : "";
      return;
    }
    const { names, isExported } = heading;
    const isMember = isExported && bodies.has(tokens.enclosing[i]);
    const [keyword, object] = isMember ? ["", `$namespace.${names[0]}??={}`] : [isExported ? "export " : "", "{}"];
    const declaration = isMerged(i, names[0]) ? ";" : `;${keyword}const ${names[0]}=${object};`;
    const parts = names.slice(1).map((name, n) => `const ${name}=${names[n]}.${name}??={};`);
    token.replacement = `${declaration}{${parts.join("")}(function($namespace)`;
    all[close].replacement = `})(${names.at(-1)})}`;
    bodies.add(open);
    rewriteExports(tokens, open);
  });
}

module.exports = { maskNamespaces, rewriteNamespaces };
