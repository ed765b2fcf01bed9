/* What every generated program starts with. Only // and % and the gamma functions branch, so loops over the
   rest vectorise. An exported program copies the functions that it calls, so those are plain C99. */

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef _WIN32
#define long int64_t /* positions are `long`, which has 32 bits there */
#endif

#define INLINE static inline __attribute__((always_inline))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#ifdef __clang__
#define FUSED
#define UNROLL _Pragma("unroll")
#define SHUFFLE(order, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define FUSED __attribute__((optimize("fp-contract=fast"))) /* for the tiles of products */
#define UNROLL _Pragma("GCC unroll 16")
#define SHUFFLE(order, a, b, ...) __builtin_shuffle(a, b, (order){__VA_ARGS__})
#endif
#ifdef __FP_FAST_FMAF
#define MAD(a, b, c) fmaf(a, b, c)
#else
#define MAD(a, b, c) ((a) * (b) + (c))
#endif

typedef union { float number; int32_t bits; } word32;
typedef union { double number; int64_t bits; } word64;
INLINE int32_t bits_of(float x) { return (word32){.number = x}.bits; }
INLINE float from_bits(int32_t bits) { return (word32){.bits = bits}.number; }

INLINE float choose_float(int32_t first, float a, float b) {
  return from_bits((bits_of(a) & -first) | (bits_of(b) & (first - 1)));
}

INLINE double choose_double(int64_t first, double a, double b) {
  return (word64){.bits = ((word64){a}.bits & -first) | ((word64){b}.bits & (first - 1))}.number;
}

/* Integers in the order of the floats, with NaN as the winner. They are much quicker to compare. */
INLINE int32_t mirror(int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); }
INLINE int32_t rank_for_maximum(float x) { return mirror(bits_of(choose_float(x != x, NAN, x))); }
INLINE int32_t rank_for_minimum(float x) { return mirror(bits_of(choose_float(x != x, -NAN, x))); }
INLINE float from_rank(int32_t rank) { return from_bits(mirror(rank)); }

/* A bad index has raised the fault flag. Until that is seen, it must not lead outside its buffer. */
INLINE int64_t within(int64_t index, int64_t limit) { return (uint64_t)index < (uint64_t)limit ? index : 0; }

/* Split x as n log 2 + r, with r small, and return exp(r) - 1 by its Taylor series. */
INLINE float exp_split(float x, int32_t *n) {
  const float big = 12582912.0f; /* adding 1.5 * 2^23 rounds to a whole number, left in the low bits */
  float shifted = MAD(x, 1.44269504f, big), whole = shifted - big;
  float r = MAD(whole, 2.12194440e-4f, MAD(whole, -0.693359375f, x)); /* log 2, in two parts */
  *n = bits_of(shifted) - bits_of(big);
  float high = MAD(r, MAD(r, MAD(r, 1.0f / 5040, 1.0f / 720), 1.0f / 120), 1.0f / 24);
  return MAD(r * r, MAD(r, MAD(r, high, 1.0f / 6), 0.5f), r);
}

INLINE float two_to(int32_t n) { return from_bits((int32_t)((uint32_t)(n + 127) << 23)); }

INLINE float exp_float(float x) {
  int32_t n, vanishes = x < -104.0f; /* kept out of the arithmetic, where underflow is slow */
  float y = 1 + exp_split(choose_float(vanishes, 0, choose_float(x > 89.0f, 89.0f, x)), &n);
  return choose_float(vanishes, 0, y * two_to(n >> 1) * two_to(n - (n >> 1)));
}

INLINE float tanh_float(float x) {
  int32_t n;
  float size = fabsf(x), small = exp_split(2 * choose_float(size > 10.0f, 10.0f, size), &n);
  float grown = two_to(n) * small + (two_to(n) - 1); /* exp(2 |x|) - 1 */
  return copysignf(grown / (grown + 2), x);
}

/* x = 2^n m, with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). */
INLINE float log_float(float x) {
  int32_t tiny = x < 1.17549435e-38f, root_half = 0x3f3504f3;
  int32_t bits = (int32_t)((uint32_t)bits_of(x * choose_float(tiny, 8388608.0f, 1)) - root_half);
  float n = (bits >> 23) - (23 & -tiny), m = from_bits((bits & 0x7fffff) + root_half);
  float s = (m - 1) / (m + 1), z = s * s;
  float y = n * 0.693147181f + (2 * s + 2 * s * z * (1.0f / 3 + z * (0.2f + z * (1.0f / 7 + z * (1.0f / 9)))));
  return choose_float((x > 0) & (x < INFINITY), y, choose_float(x == 0, -INFINITY, choose_float(x < 0, NAN, x)));
}

/* The factor makes up for the rounding of 1 + x. */
INLINE float log1p_float(float x) {
  float u = 1 + x;
  return choose_float((u == 1) | (u == INFINITY), x, log_float(u) * (x / (u - 1)));
}

/* Python's % takes the sign of b, and its // rounds down. C's round towards 0. */
INLINE int64_t modulo_whole(int64_t a, int64_t b) {
  int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE int64_t quotient_whole(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return (int64_t)((uint64_t)a * (uint64_t)b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

INLINE double modulo_double(double a, double b) {
  double rest = fmod(a, b);
  return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE double quotient_double(double a, double b) {
  double rest = fmod(a, b), whole = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
  return b == 0 ? a / b : whole == 0 ? copysign(0, a / b) : whole;
}
INLINE float modulo_float(float a, float b) { return modulo_double(a, b); }
INLINE float quotient_float(float a, float b) { return quotient_double(a, b); }

/* lgamma_r, unlike lgamma, leaves the sign in no global variable that threads would fight over. */
#ifdef _WIN32
#define lgamma_r(x, sign) lgamma(x) /* Windows has only that one */
#else
double lgamma_r(double, int *);
#endif
INLINE double log_gamma(double x) { int sign; return x == -INFINITY ? x : lgamma_r(x, &sign); }

/* Reflect x to the positive side, step up to 10 by digamma(x) = digamma(x + 1) - 1 / x, and use the series. */
static inline double digamma(double x) {
  const double pi = 3.141592653589793;
  double sum = 0;
  if (x < 0) sum = x == rint(x) ? NAN : -pi / tan(pi * (x - rint(x))), x = 1 - x;
  for (; x < 10; x++) sum -= 1 / x;
  double z = 1 / (x * x), late = 1. / 240 - z * (1. / 132 - z * (691. / 32760 - z / 12));
  return sum + log(x) - 0.5 / x - z * (1. / 12 - z * (1. / 120 - z * (1. / 252 - z * late)));
}

/* The float32 gamma functions take the same steps without branching, in double so that nothing cancels. */
INLINE double log_of_normal(double x) {
  uint64_t bits = (uint64_t)(word64){x}.bits + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd);
  double m = (word64){.bits = (int64_t)(bits & 0xfffffffffffff) + 0x3fe6a09e667f3bcd}.number;
  double s = (m - 1) / (m + 1), z = s * s, late = 1. / 9 + z * (1. / 11 + z * (1. / 13 + z * (1. / 15)));
  return ((int32_t)(bits >> 52) - 1023) * 0.6931471805599453 + 2 * s * (1 + z * (1. / 3 + z * (0.2 + z * (1. / 7 + z * late))));
}

/* sin(pi r), for r in [-1/2, 1/2]. */
INLINE double sin_of_turn(double r) {
  double t = 3.141592653589793 * r, z = t * t;
  double late = 1 - z * (1. / 110) * (1 - z * (1. / 156) * (1 - z * (1. / 210)));
  return t * (1 - z * (1. / 6) * (1 - z * (1. / 20) * (1 - z * (1. / 42) * (1 - z * (1. / 72) * late))));
}

INLINE float log_gamma_float(float x) {
  double y = choose_double(x < 0, 1. - x, x), w = y + 7, v = 1 / w, z = v * v, u = y * (y + 6);
  double sine = choose_double(x < 0, fabs(sin_of_turn(x - rintf(x))) * 0.3183098861837907, 1);
  double series = v * (1. / 12 - z * (1. / 360 - z * (1. / 1260 - z * (1. / 1680)))) + 0.9189385332046727;
  double stepped = log_of_normal(u * (u + 5) * (u + 8) * (y + 3) / sine); /* y (y + 1) ... (y + 6) */
  float result = (w - 0.5) * log_of_normal(w) - w + series - stepped;
  result = choose_float((x == 1) | (x == 2), 0, choose_float(x < 0, -result, result));
  return choose_float(fabsf(x) < INFINITY, choose_float((x <= 0) & (x == rintf(x)), INFINITY, result), x);
}

INLINE float digamma_float(float x) {
  double y = choose_double(x < 0, 1. - x, x), w = y + 7, v = 1 / w, z = v * v, u = y * (y + 6), r = x - rintf(x);
  double series = 0.5 * v + z * (1. / 12 - z * (1. / 120 - z * (1. / 252 - z * (1. / 240))));
  double stepped = (u * (u + 5) * (u + 8) + 2 * (u + 9) * (u * (3 * u + 26) + 40)) / (u * (u + 5) * (u + 8) * (y + 3));
  double cotangent = choose_double(x < 0, sin_of_turn(0.5 - fabs(r)) / sin_of_turn(r), 0);
  float result = log_of_normal(w) - series - stepped - 3.141592653589793 * cotangent;
  return choose_float(x == INFINITY, x, choose_float((x < 0) & (x == rintf(x)), NAN, result));
}

/* The hash of ops/noise.py. */
INLINE uint32_t scramble(uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
  return bits ^ (bits >> 16);
}

INLINE float uniform(int64_t key, uint32_t position) {
  uint32_t high = (uint32_t)(key >> 32), first = scramble((uint32_t)key ^ scramble(high));
  return (int32_t)(scramble(scramble(position + first) ^ scramble(first + high + 1)) >> 8) * 0x1p-24f;
}
