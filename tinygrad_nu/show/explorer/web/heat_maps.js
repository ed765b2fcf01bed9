// Numbers as colours. A shade is a signed byte: -127 is the most negative, 127 the most positive, -128 not finite.

const channels = (colour) => [...colour.match(/\w\w/g).map((digits) => parseInt(digits, 16)), 255];
const PALETTE = new Uint32Array(Uint8Array.from(graph.colours.flatMap(channels)).buffer);
const GREY = new Uint32Array(Uint8Array.from(channels("#c3c9d0")).buffer)[0]; // of an entry that was left out

const shadeOf = (fraction) => (Number.isFinite(fraction) ? Math.round(127 * clamp(fraction, -1, 1)) : -128) & 255;
const colourOf = (fraction) => graph.colours[shadeOf(fraction)];

function canvasOf(rows, columns, pixelAt) {
  const image = new ImageData(columns, rows),
    pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < pixels.length; at++) pixels[at] = pixelAt(at);
  const canvas = Object.assign(element("canvas"), { width: columns, height: rows });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0); // not on the GPU, which is slow to start
  return canvas;
}

// The whole tensor, as the means of blocks of entries.
function thumbnail({ rows, columns, cells }) {
  const bytes = atob(cells);
  return canvasOf(rows, columns, (at) => PALETTE[bytes.charCodeAt(at)]);
}

// The rows x columns entries from `first` on, a pixel each. `scaled` takes an entry into [-1, 1].
function matrixMap(tensor, first, rows, columns, scaled) {
  return canvasOf(rows, columns, (at) => {
    const x = entryAt(tensor, first + at);
    return x === undefined ? GREY : PALETTE[shadeOf(scaled(Number(x)))];
  });
}

function colourScale(ticks, scaled) {
  const bar = element("div", "bar");
  bar.style.background = `linear-gradient(to right, ${ticks.map((x) => colourOf(scaled(x)))})`;
  const labels = ticks.map((x) => element("span", "", written(Number(x.toPrecision(3)))));
  return element("div", "scale", bar, element("div", "ticks", ...labels));
}

// A map with a cursor on one cell. The pointer and the arrow keys ask `moved(row, column)` to move it.
function pointable(rows, columns, moved) {
  const cursor = element("div", "cursor"),
    made = element("div", "map", cursor);
  let at = [0, 0];
  const ask = (row, column) => moved(clamp(row, 0, rows - 1), clamp(column, 0, columns - 1));
  made.tabIndex = 0;
  made.onpointerdown = made.onpointermove = (event) => {
    const { left, top, width, height } = made.getBoundingClientRect();
    ask(Math.floor(((event.clientY - top) / height) * rows), Math.floor(((event.clientX - left) / width) * columns));
  };
  made.onkeydown = (event) => {
    const [down, across] = ARROWS[event.key] ?? [];
    if (down === undefined) return;
    event.preventDefault();
    event.stopPropagation();
    ask(at[0] + down, at[1] + across);
  };
  return Object.assign(made, {
    show: (canvas) => made.replaceChildren(canvas, cursor),
    pointAt(row, column) {
      at = [row, column];
      const sides = { top: row / rows, left: column / columns, height: 1 / rows, width: 1 / columns };
      for (const [side, part] of Object.entries(sides)) cursor.style[side] = `${100 * part}%`;
    },
  });
}

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
