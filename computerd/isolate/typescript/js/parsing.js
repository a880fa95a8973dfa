// Sucrase backs out of a reading that fails, and would blame the place where its next guess does. The error
// that got furthest is the one in the reading that was meant.
const sucrase = require("sucrase");

const { _abstract, _enum, _private, _protected, _public, _readonly, _override, nonNullAssertion } = sucrase.TokenType;
const TYPED = new Set([_abstract, _enum, _private, _protected, _public, _readonly, _override, nonNullAssertion]);
const { restoreFromSnapshot } = sucrase.State.prototype;

function parseNotingErrors(text, fallback) {
  let furthest = fallback;
  const note = ({ error, tokens }) => {
    if (!(error?.pos >= furthest.pos)) return;
    furthest = error;
    error.followsTypes = tokens.some((token) => token.start < error.pos && (token.isType || TYPED.has(token.type)));
  };
  sucrase.State.prototype.restoreFromSnapshot = function (snapshot) {
    note(this);
    restoreFromSnapshot.call(this, snapshot);
  };
  try {
    sucrase.parse(text, false, true, false);
  } catch {
    note(sucrase.state);
  } finally {
    sucrase.State.prototype.restoreFromSnapshot = restoreFromSnapshot;
  }
  return furthest;
}

// Its error says whether it `followsTypes`.
function parse(text) {
  try {
    return sucrase.parse(text, false, true, false);
  } catch (error) {
    throw error.pos === undefined ? error : parseNotingErrors(text, error);
  }
}

module.exports = { parse };
