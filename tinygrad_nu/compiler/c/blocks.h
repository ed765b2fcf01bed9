/* exp for the weights of a softmax, in about half the instructions of exp_float. Results below 3e-38 are 0.
   Beside a row's largest weight they count for nothing, and products of such numbers are very slow. */
INLINE float exp_weight_float(float x) {
  const float big = 12582912.0f + 126; /* leaves the exponent field of 2^(n - 1) in the low bits */
  float capped = choose_float(x > 89.0f, 89.0f, x);
  float shifted = MAD(capped, 1.44269504f, big), whole = shifted - big;
  float r = MAD(whole, 2.12194440e-4f, MAD(whole, -0.693359375f, capped)), square = r * r;
  /* 2 exp(r), by the polynomial of degree 6 with the least relative error */
  float high = MAD(square, 0.0027628934f, MAD(r, 0.016737562f, 0.083336785f));
  float twice = MAD(square, MAD(square, high, MAD(r, 0.3333304f, 0.9999999f)), MAD(r, 2.0f, 2.0f));
  return choose_float(x < -86.5f, 0, twice * from_bits((int32_t)((uint32_t)bits_of(shifted) << 23)));
}
