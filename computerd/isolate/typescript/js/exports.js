// Where a file passes on a type that it imported, Sucrase would keep the import or the export.
const { IdentifierRole, TokenType: tt } = require("sucrase");

// [first, last] for each item between the braces.
function* itemsOf(tokens, open) {
  for (let first = open + 1, i = first; i <= tokens.closers[open]; i++) {
    if (tokens.all[i].type !== tt.comma && i < tokens.closers[open]) continue;
    if (i > first) yield [first, i - 1];
    first = i + 1;
  }
}

function importedTypes(tokens) {
  const names = new Set();
  for (const keyword of tokens.ofType(tt._import)) {
    const areTypes = tokens.spelling(keyword + 1) === "type" && tokens.spelling(keyword + 2) !== "from";
    let open = keyword + (areTypes ? 2 : 1);
    if (areTypes && tokens.all[open].type === tt.name) names.add(tokens.spelling(open));
    if (tokens.all[open + 1]?.type === tt.comma) open += 2;
    if (tokens.all[open].type !== tt.braceL) continue;
    for (const [first, last] of itemsOf(tokens, open)) {
      if (areTypes || tokens.all[first].isType) names.add(tokens.spelling(last));
    }
  }
  return names;
}

function eraseTypeExports(tokens) {
  const { all } = tokens;
  const types = importedTypes(tokens);
  for (const keyword of tokens.ofType(tt._export)) {
    const areTypes = tokens.spelling(keyword + 1) === "type";
    const open = keyword + (areTypes ? 2 : 1);
    if (all[open].type !== tt.braceL || tokens.spelling(tokens.closers[open] + 1) === "from") continue;
    for (const [first, last] of itemsOf(tokens, open)) {
      if (!areTypes && !types.has(tokens.spelling(first))) continue;
      if (all[first].identifierRole === IdentifierRole.ExportAccess) all[first].identifierRole = null;
      for (let i = first; i <= last + 1 && i < tokens.closers[open]; i++) all[i].replacement = "";
    }
  }
}

module.exports = { eraseTypeExports };
