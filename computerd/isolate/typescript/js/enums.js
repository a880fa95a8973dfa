// Sucrase would add an enum's members to whatever had its name, such as an earlier cell's enum. So here
//
//     enum E { A, B = A + 2 }
//
// becomes `const E = {}`, and a block that declares `const A = $member("A"), $5 = $member("B", A + 2)`.
const { IdentifierRole, TokenType: tt } = require("sucrase");

const adder = (name) =>
  `let $last=-1;const $member=(k,v=$last+1)=>($last=${name}[k]=v,typeof v!="string"&&(${name}[v]=k),v);`;

// Returns a test of whether a token's declaration adds to an earlier one of its block.
function findMergeable(tokens, namespaces) {
  const first = new Map();
  const key = (i, name) => `${tokens.enclosing[i]} ${name}`;
  tokens.all.forEach(({ type, isType, isExpression }, i) => {
    const declares = type === tt._enum || (type === tt._class && !isExpression) || type === tt._function;
    const name = declares && !isType ? tokens.spelling(i + 1) : namespaces.get(i)?.names[0];
    if (name !== undefined && !first.has(key(i, name))) first.set(key(i, name), i);
  });
  return (i, name) => first.get(key(i, name)) < i;
}

function rewriteMembers(tokens, open, close) {
  const { all } = tokens;
  const mentioned = new Set();
  for (let i = open; i < close; i++) {
    const isKey = tokens.enclosing[i] === open && (i === open + 1 || all[i - 1].type === tt.comma);
    if (!isKey && all[i].identifierRole === IdentifierRole.Access) mentioned.add(tokens.spelling(i));
  }
  for (let i = open + 1; i < close; i++) {
    const name = tokens.spelling(i);
    const key = all[i].type === tt.string ? name : `"${name}"`;
    all[i].replacement = `const ${mentioned.has(name) ? name : `$${i}`}=$member(${key}`;
    all[i].identifierRole = null;
    if (all[i + 1].type === tt.eq) all[i + 1].replacement = ",";
    i = all[i + 1].type === tt.eq ? all[i + 1].rhsEndIndex : i + 1;
    if (i === close) all[i].before = ");";
    else if (all[i].type === tt.comma) all[i].replacement = ");";
    else tokens.fail(i, "An enum's members are separated by commas");
  }
}

function rewriteEnums(tokens, isMerged) {
  const { all } = tokens;
  for (const keyword of tokens.ofType(tt._enum)) {
    const name = tokens.spelling(keyword + 1);
    const merges = isMerged(keyword, name);
    let start = keyword;
    if (tokens.isCode(start - 1, tt._const)) all[--start].replacement = "";
    if (merges && tokens.isCode(start - 1, tt._export)) all[start - 1].replacement = "";
    all[keyword].type = tt.name; // which Sucrase leaves alone
    all[keyword].replacement = merges ? ";" : "const";
    all[keyword + 1].replacement = merges ? "" : `${name}={};`;
    const [open, close] = [keyword + 2, tokens.closers[keyword + 2]];
    all[open].replacement = `{${adder(name)}{`;
    all[close].replacement = "}}let{}=0;"; // a cell that ends in a declaration has no value
    rewriteMembers(tokens, open, close);
  }
}

module.exports = { findMergeable, rewriteEnums };
