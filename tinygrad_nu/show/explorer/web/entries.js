// Reading the numbers of a tensor, as `tensors.py` packed them, and writing them out.

const BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const LEFT_OUT = "left out";

// The entry at a flat position: a number, text for an integer, or undefined if the page does not hold it.
function entryAt(tensor, at) {
  if (at >= tensor.held) return undefined;
  if (!tensor.isFloat) return (tensor.words ??= tensor.entries.split(","))[at];
  let code = 0;
  for (let i = 4 * at; i < 4 * at + 4; i++) code = 64 * code + BASE64.indexOf(tensor.entries[i]);
  const digits = (code % 20000) - 10000,
    exponent = Math.floor(code / 20000) - 400;
  return exponent === -400 ? digits / 0 : clamp(Number(`${digits}e${exponent}`), -Number.MAX_VALUE, Number.MAX_VALUE);
}

function written(x) {
  if (typeof x !== "number") return x ?? LEFT_OUT;
  if (!Number.isFinite(x)) return String(x).replace("Infinity", "inf");
  return x && (Math.abs(x) < 1e-3 || Math.abs(x) >= 1e4) ? x.toExponential().replace("+", "") : String(x);
}

function entryText(tensor, at) {
  const text = written(entryAt(tensor, at));
  return tensor.dtype === "bool" ? ({ 0: "False", 1: "True" }[text] ?? text) : text;
}

const flatPosition = (shape, index) => index.reduce((at, i, axis) => at * shape[axis] + i, 0);
const shapeText = (shape) => `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
const indexOf = (shape, at) =>
  shape.map((size, axis) => Math.floor(at / shape.slice(axis + 1).reduce((a, b) => a * b, 1)) % size);

// All the entries in at most two lines of `width` characters, or null if they do not fit.
function inTwoLines(tensor, width) {
  const { shape, size } = tensor;
  if (size > 16) return null;
  const words = range(size).map((at) => entryText(tensor, at)),
    columns = shape.at(-1);
  if (!shape.length) return words;
  let ways;
  if (size === columns) {
    const half = Math.ceil(size / 2);
    ways = [[`[${words.join(", ")}]`], [`[${words.slice(0, half).join(", ")},`, ` ${words.slice(half).join(", ")}]`]];
  } else {
    const widest = (column) => Math.max(...words.filter((_, at) => at % columns === column).map((word) => word.length));
    const padded = words.map((word, at) => word.padStart(widest(at % columns)));
    ways = [range(size / columns).map((row) => padded.slice(row * columns, (row + 1) * columns).join("  "))];
  }
  return ways.find((lines) => lines.length <= 2 && lines.every((line) => line.length <= width)) ?? null;
}
