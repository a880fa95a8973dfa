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
    const last = all[i].rhsEndIndex - 1; // it may be the next heading, which was taken for a semicolon
    tokens.append(all[last].type === tt.semi ? last - 1 : last, assignments.join(""));
  }
}

// The headings of those that hold values, by token. The others are erased.
function findNamespaces(tokens, headings) {
  const namespaces = new Map();
  for (let i = 0; headings.size > 0 && i < tokens.all.length; i++) {
    const token = tokens.all[i];
    const heading = headings.get(token.start);
    if (heading === undefined || token.type !== tt.semi) continue;
    token.end = token.start + heading.length;
    if (holdsValues(tokens, i + 1, headings)) namespaces.set(i, heading);
    else for (let j = i; j <= tokens.closers[i + 1]; j++) tokens.all[j].replacement = j === i ? ";" : "";
  }
  return namespaces;
}

function rewriteNamespaces(tokens, namespaces, isMerged) {
  const { all } = tokens;
  for (const [i, { names, isExported }] of namespaces) {
    const isMember = isExported && namespaces.has(tokens.enclosing[i] - 1);
    const [keyword, object] = isMember ? ["", `$namespace.${names[0]}??={}`] : [isExported ? "export " : "", "{}"];
    const declaration = isMerged(i, names[0]) ? ";" : `;${keyword}const ${names[0]}=${object};`;
    const parts = names.slice(1).map((name, n) => `const ${name}=${names[n]}.${name}??={};`);
    all[i].replacement = `${declaration}{${parts.join("")}(function($namespace)`;
    all[tokens.closers[i + 1]].replacement = `})(${names.at(-1)})}`;
    rewriteExports(tokens, i + 1);
  }
}

module.exports = { findNamespaces, maskNamespaces, rewriteNamespaces };
