// In code without semicolons, the lines around what is erased could join. A semicolon takes its place.
const { TokenType: tt } = require("sucrase");

const words = (text) => new Set(text.split(" "));
const STARTS_A_DECLARATION = words("interface type declare export function async abstract namespace module");
const ENDS_AN_EXPRESSION = words("as satisfies");
const CONTINUES_AN_EXPRESSION = words("( [ `");
const MEMBER_PREFIXES = words("get set static");
const ENDS_A_FIELD = words("= ; , ) } { =>");
const MODIFIERS = new Set([tt._public, tt._protected, tt._private, tt._readonly, tt._override]);

function keepStatementsApart(tokens) {
  const { all } = tokens;
  for (const [first, next] of tokens.typeRuns()) {
    const [start, following] = [tokens.spelling(first), tokens.spelling(next)];
    if (following === "," || following === "}") continue; // as in `import { type A }`
    const endsLine = next < all.length && tokens.startsLine(next);
    if (
      STARTS_A_DECLARATION.has(start) ||
      (endsLine && ENDS_AN_EXPRESSION.has(start) && CONTINUES_AN_EXPRESSION.has(following)) ||
      (endsLine && MEMBER_PREFIXES.has(tokens.spelling(first - 1)) && !ENDS_A_FIELD.has(following)) ||
      holdsDeclaration(tokens, first, next)
    ) {
      all[first].replacement = ";";
    } else if (endsLine && start === "<" && tokens.isCode(first - 1, tt._return)) {
      all[first].replacement = "0,"; // or the line break after a cast would end the statement
    }
  }
  all.forEach((token, i) => {
    const following = all[i + 1]?.type;
    const isModifier = MODIFIERS.has(token.type) && !token.isType;
    if (isModifier && (following === tt.bracketL || following === tt.star) && tokens.startsLine(i)) {
      token.replacement = ";";
    }
    // Sucrase may erase an import or an export, and does not mark it as a type.
    const isModuleSyntax = token.type === tt._import || token.type === tt._export;
    const isStatement = isModuleSyntax && !token.isType && following !== tt.parenL && following !== tt.dot;
    if (isStatement && i > 0 && tokens.enclosing[i] < 0 && !";}".includes(tokens.spelling(i - 1))) {
      if (all[i - 1].type !== tt._export) token.before = ";";
    }
  });
}

// As in `let a = b as T`, with an interface on the next line.
function holdsDeclaration(tokens, first, next) {
  for (let i = first + 1; i < next; i++) {
    const isOutermost = tokens.enclosing[i] === tokens.enclosing[first];
    const isNamed = tokens.all[i + 1]?.type === tt.name || STARTS_A_DECLARATION.has(tokens.spelling(i + 1));
    if (isOutermost && isNamed && tokens.startsLine(i) && STARTS_A_DECLARATION.has(tokens.spelling(i))) return true;
  }
  return false;
}

module.exports = { MODIFIERS, keepStatementsApart };
