// Parameter properties. Sucrase assigns them in the constructor. TypeScript also makes them the class's first
// fields, which decides the order of an object's keys.
const { isDeclaration, TokenType: tt } = require("sucrase");
const { MODIFIERS } = require("separators");

const DEFERRING = new Set([tt.arrow, tt._function, tt._class]);

// Fields get their values before the constructor runs, so this one would silently be undefined.
function refuseEarlyUse(tokens, body, names) {
  const { all } = tokens;
  for (let equals = body + 1; equals < tokens.closers[body]; equals++) {
    if (!tokens.isCode(equals, tt.eq) || tokens.enclosing[equals] !== body) continue;
    for (let i = equals; i < all[equals].rhsEndIndex && !DEFERRING.has(all[i].type); i++) {
      const isOwn = tokens.isCode(i, tt._this) && all[i].scopeDepth === all[equals].scopeDepth;
      const name = isOwn && all[i + 1].type === tt.dot ? tokens.spelling(i + 2) : "";
      if (names.includes(name)) {
        tokens.fail(i, `this.${name} is not set until the constructor runs: give this field its value there`);
      }
    }
  }
}

function declareParameterProperties(tokens) {
  const { all, enclosing } = tokens;
  const namesByBody = new Map();
  all.forEach((token, i) => {
    if (!MODIFIERS.has(token.type) || token.isType || !isDeclaration(all[i + 1])) return;
    if (all[enclosing[i]]?.type !== tt.parenL) return;
    if (tokens.spelling(enclosing[i] - 1) !== "constructor") {
      tokens.fail(i, `Only a constructor's parameter can be ${tokens.spelling(i)}`);
    }
    const body = enclosing[enclosing[i]];
    namesByBody.set(body, [...(namesByBody.get(body) ?? []), tokens.spelling(i + 1)]);
  });
  for (const [body, names] of namesByBody) {
    refuseEarlyUse(tokens, body, names);
    tokens.append(body, `${names.join(";")};`);
  }
}

module.exports = { declareParameterProperties };
