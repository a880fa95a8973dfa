// A BigInt in decimal, quickly whatever its size.

const LARGE = 1n << 32_768n;

const digitsOf = (value) =>
  value < LARGE && value > -LARGE ? `${value}` : host.native("integers.digits", value.toString(16));

module.exports = { digitsOf };
