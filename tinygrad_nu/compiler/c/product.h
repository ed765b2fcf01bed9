/* c = a @ b for matrices of REAL, one register tile at a time. */

typedef REAL vector_REAL __attribute__((vector_size(WIDTH * sizeof(REAL)), aligned(sizeof(REAL))));

/* Read or write the first `count` entries of a vector. AVX-512 does that in one instruction, with a mask. */
INLINE vector_REAL load_REAL(const REAL *from, int count) {
  vector_REAL v = {0};
  if (count == WIDTH) return *(const vector_REAL *)from;
#ifdef __AVX512F__
  v = __builtin_ia32_loaduSUFFIX512_mask(from, v, (1 << count) - 1);
#else
  memcpy(&v, from, count * sizeof(REAL));
#endif
  return v;
}

INLINE void store_REAL(REAL *to, vector_REAL v, int count) {
  if (count == WIDTH) *(vector_REAL *)to = v;
#ifdef __AVX512F__
  else __builtin_ia32_storeuSUFFIX512_mask(to, v, (1 << count) - 1);
#else
  else memcpy(to, &v, count * sizeof(REAL));
#endif
}

/* The same for entries that are `stride` apart. */
static __attribute__((noinline)) vector_REAL gather_REAL(const REAL *from, long stride, int count) {
  vector_REAL v = {0};
  if (count == WIDTH) UNROLL for (int i = 0; i < WIDTH; i++) v[i] = from[i * stride];
  else for (int i = 0; i < count; i++) v[i] = from[i * stride];
  return v;
}

INLINE int is_zero_REAL(vector_REAL v) {
  for (int i = 0; i < WIDTH; i++)
    if (v[i] != 0) return 0;
  return 1;
}

typedef struct {
  long rows, columns, depth;                   /* a is rows x depth, and b is depth x columns */
  long a_row, a_step, b_step, b_column, c_row; /* strides; a step is one along the depth */
  long tall, wide, slab;                       /* a tile's size, and how much of the depth it takes at once */
  /* a whole tile, one at the right edge, one at the bottom, and one in the corner */
  void (*tiles[4])(long, const REAL *, long, long, const REAL *, long, REAL *, long, int);
} product_REAL;

/* Transpose a square of vectors. Zipping its two halves together, log2(WIDTH) times over, does that.
   The first round may differ from the others: see `_shuffles` in matmul.py. */
INLINE void transpose_REAL(REAL *to, long to_row, const REAL *from, long from_row, long rows, int count) {
  typedef WHOLE order __attribute__((vector_size(sizeof(vector_REAL))));
  vector_REAL v[WIDTH], zipped[WIDTH];
  UNROLL for (int i = 0; i < WIDTH; i++) v[i] = i < rows ? load_REAL(from + i * from_row, count) : (vector_REAL){0};
  UNROLL for (int round = 0; round < __builtin_ctz(WIDTH); round++) {
    UNROLL for (int i = 0; i < WIDTH / 2; i++) {
      vector_REAL a = v[i], b = v[i + WIDTH / 2];
      zipped[2 * i] = round ? SHUFFLE(order, a, b, ZIP_LOW) : SHUFFLE(order, a, b, FIRST_LOW);
      zipped[2 * i + 1] = round ? SHUFFLE(order, a, b, ZIP_HIGH) : SHUFFLE(order, a, b, FIRST_HIGH);
    }
    UNROLL for (int i = 0; i < WIDTH; i++) v[i] = zipped[i];
  }
  UNROLL for (int i = 0; i < WIDTH; i++) store_REAL(to + i * to_row, v[i], WIDTH);
}

/* Copy part of b into rows of whole vectors, which the tiles then read in order. */
static void pack_REAL(REAL *panel, long row, const REAL *b, long step, long column, long depth, long wide) {
  for (long j = 0; j < wide; j += WIDTH) {
    const REAL *from = b + j * column;
    if (column == 1 && j + WIDTH <= wide) {
      for (long k = 0; k < depth; k++) store_REAL(panel + k * row + j, load_REAL(from + k * step, WIDTH), WIDTH);
#ifdef __AVX512F__
    } else if (column == 1) {
      for (long k = 0; k < depth; k++) store_REAL(panel + k * row + j, load_REAL(from + k * step, wide - j), WIDTH);
    } else if (step == 1 && depth < WIDTH) {
      transpose_REAL(panel + j, row, from, column, wide - j, depth);
#endif
    } else if (step == 1 && depth >= WIDTH) {
      for (long next = 0; next < depth; next += WIDTH) {
        long k = LEAST(next, depth - WIDTH); /* the last square may overlap the one before */
        transpose_REAL(panel + k * row + j, row, from + k, column, wide - j, WIDTH);
      }
    } else {
      for (long k = 0; k < depth; k++) store_REAL(panel + k * row + j, (vector_REAL){0}, WIDTH);
      for (long i = 0; i < LEAST(WIDTH, wide - j); i++)
        for (long k = 0; k < depth; k++) panel[k * row + j + i] = from[k * step + i * column];
    }
  }
}

static void multiply_REAL(const product_REAL *p, const REAL *a, const REAL *b, REAL *c, int add) {
  REAL panel[PANEL / sizeof(REAL)] __attribute__((aligned(64)));
  const int masks = sizeof(vector_REAL) == 64; /* with those, a tile can read part of a vector from b itself */
  const long band = 96 * p->tall; /* rows of a that stay in the second-level cache while b goes by */
  for (long top = 0; top < p->rows; top += band)
    for (long k = 0; k < p->depth; k += p->slab)
      for (long j = 0; j < p->columns; j += p->wide) {
        long depth = LEAST(p->slab, p->depth - k), wide = LEAST(p->wide, p->columns - j);
        long bottom = LEAST(top + band, p->rows), step = p->b_step;
        const REAL *right = b + k * step + j * p->b_column;
        int usable = p->b_column == 1 && (wide % WIDTH == 0 || (masks && p->rows <= 2 * p->tall));
        if (!usable || (step != wide && p->rows > 6 * p->tall)) {
          long row = (wide + WIDTH - 1) / WIDTH * WIDTH;
          pack_REAL(panel, row, right, step, p->b_column, depth, wide);
          right = panel, step = row;
        }
        for (long i = top; i < bottom; i += p->tall)
          p->tiles[2 * (bottom - i < p->tall) + (wide < p->wide)](
              depth, a + i * p->a_row + k * p->a_step, p->a_row, p->a_step, right, step, c + i * p->c_row + j,
              p->c_row, add || k);
      }
}
