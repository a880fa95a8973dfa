// Math where the engine's last digit would spoil an exact answer.

const { abs, sqrt } = Math;
const SPLITTER = 2 ** 27 + 1;
const SCALE = 2 ** 100;
const SCALE_CUBED = SCALE * SCALE * SCALE;

// What rounding took from `product`, which is `a * b`. Halves of 26 bits multiply exactly.
function roundingError(a, b, product) {
  const highA = a * SPLITTER - (a * SPLITTER - a);
  const highB = b * SPLITTER - (b * SPLITTER - b);
  return highA * highB - product + highA * (b - highB) + (a - highA) * highB + (a - highA) * (b - highB);
}

// One step of Newton's method, with the cube in twice the precision, gives the nearest number to the root.
function refineCubeRoot(x, roughRoot) {
  if (x === 0 || x - x !== 0) return x;
  if (abs(x) > 1e250) return refineCubeRoot(x / SCALE_CUBED, roughRoot) * SCALE;
  if (abs(x) < 1e-250) return refineCubeRoot(x * SCALE_CUBED, roughRoot) / SCALE;
  const root = roughRoot(x);
  const square = root * root;
  const cube = square * root;
  const excess = cube - x + roundingError(square, root, cube) + roundingError(root, root, square) * root;
  return root - excess / (3 * square);
}

// The engine takes a root for each argument, and the errors add up. This rounds as V8 does: the sides are
// scaled by the longest, and what each addition loses is carried into the next.
function hypot(sides) {
  const { length } = sides;
  if (length === 2) {
    // The usual case, without the loops.
    const a = (sides[0] = abs(sides[0]));
    const b = (sides[1] = abs(sides[1]));
    const ratio = a > b ? b / a : a / b;
    if (ratio === ratio) return sqrt(1 + ratio * ratio) * (a > b ? a : b);
  }
  let longest = 0;
  let hasNaN = false;
  for (let i = 0; i < length; i++) {
    const side = (sides[i] = abs(sides[i]));
    if (side > longest) longest = side;
    else if (side !== side) hasNaN = true;
  }
  if (longest === Infinity) return longest;
  if (longest === 0) return hasNaN ? NaN : 0;
  let sum = 0;
  let lost = 0;
  for (let i = 0; i < length; i++) {
    const scaled = sides[i] / longest;
    const term = scaled * scaled - lost;
    const next = sum + term;
    lost = next - sum - term;
    sum = next;
  }
  return sqrt(sum) * longest;
}

module.exports = { hypot, refineCubeRoot };
