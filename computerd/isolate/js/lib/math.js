// Math where the C library's last digit would spoil an exact answer.

const { abs } = Math;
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

module.exports = { refineCubeRoot };
