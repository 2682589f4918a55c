// A dropped file, as frames for a model: action names, or rows of numbers.

const LARGEST = 1 << 30;
const NPY_TYPES = {
  "<f2": globalThis.Float16Array,
  "<f4": Float32Array,
  "<f8": Float64Array,
  "<i4": Int32Array,
  "<i8": BigInt64Array,
  "|u1": Uint8Array,
};

export async function readFrames(file, model) {
  if (file.size > LARGEST) throw new Error("expected at most 1 GB; `foreact stream` plays any size");
  if (/^(video|image|audio)\//.test(file.type)) {
    throw new Error("expected features or labels; `foreact stream` plays video");
  }
  if (/\.npy$/i.test(file.name)) return oriented(readNpy(await file.arrayBuffer()), model);
  const lines = splitLines(await file.text());
  if (!lines.length) throw new Error("expected frames, got an empty file");
  // The last line tells, since the first may be a header.
  const labels = model.actions.includes(lines.at(-1)) || !/^[-+.\d]/.test(lines.at(-1));
  return labels ? checkLabels(lines, model) : oriented(readNumbers(lines), model);
}

export function splitLines(text) {
  const lines = text.normalize().split(/[\r\n]+/);
  return lines.map((line) => line.trim().replace(/^"([^"]*)"$/, "$1")).filter(Boolean);
}

/** Whether `model` can take the frames of a source. */
export function fits(frames, model) {
  if (typeof frames[0] !== "string") return frames[0].length === model.feature_dim;
  return model.input === "labels" && firstUnknown(frames, model) < 0;
}

function firstUnknown(labels, model) {
  const known = new Set(model.actions.slice(0, model.feature_dim));
  return labels.findIndex((label) => !known.has(label));
}

function checkLabels(labels, model) {
  if (model.input !== "labels") {
    throw new Error(`expected ${model.feature_dim} numbers a frame, got action names`);
  }
  const frame = firstUnknown(labels, model);
  if (frame < 0) return labels;
  throw new Error(`expected this model's actions, got “${labels[frame].slice(0, 80)}” in row ${frame + 1}`);
}

function readNumbers(lines) {
  // Where semicolons or tabs part the columns, a comma is a decimal point.
  const decimalComma = /[;\t]/.test(lines.at(-1));
  const rows = lines.map((line) => {
    const cells = decimalComma ? line.replaceAll(",", ".").split(/[;\t]/) : line.split(/\s*,\s*|\s+/);
    return Float32Array.from(cells, (cell) => (cell.trim() ? Number(cell) : NaN));
  });
  const header = rows.length > 1 && rows[0].every(Number.isNaN) ? 1 : 0;
  const width = rows.at(-1).length;
  const wrong = rows.findIndex((row, at) => at >= header && (row.length !== width || !row.every(Number.isFinite)));
  if (wrong >= 0) throw new Error(`expected ${width} finite numbers in row ${wrong + 1}`);
  return rows.slice(header);
}

function readNpy(buffer) {
  const opening = new TextDecoder("latin1").decode(buffer.slice(0, 4096));
  const [, type, byColumn, height, width] =
    /^.NUMPY.*'descr': '(.*?)', 'fortran_order': (?:(True)|False), 'shape': \((\d+), (\d+)\)/s.exec(opening) ?? [];
  const Numbers = NPY_TYPES[type];
  const size = height * width;
  const begin = buffer.byteLength - size * Numbers?.BYTES_PER_ELEMENT;
  if (!size || opening[begin - 1] !== "\n") throw new Error("expected a whole .npy file of numbers, [T, D]");
  const numbers = Float32Array.from(new Numbers(buffer, begin, size), Number);
  const length = Number(byColumn ? height : width);
  const rows = Array.from({ length: size / length }, (_, row) => numbers.subarray(row * length, (row + 1) * length));
  return byColumn ? transposed(rows) : rows;
}

function oriented(rows, { feature_dim: width }) {
  const shape = `[${rows.length}, ${rows[0].length}]`;
  if (rows.length === width && rows[0].length === width && width > 1) {
    throw new Error(`its shape ${shape} could be [T, D] or [D, T]; \`foreact stream --layout\` settles it`);
  }
  if (rows[0].length === width) return rows;
  if (rows.length === width) return transposed(rows);
  throw new Error(`expected frames of ${width} numbers, got the shape ${shape}`);
}

function transposed(rows) {
  return Array.from(rows[0], (_, column) => Float32Array.from(rows, (row) => row[column]));
}
