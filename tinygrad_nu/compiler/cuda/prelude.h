/* What every generated module starts with. NVRTC has no standard headers. */

#define INLINE __device__ __forceinline__
#define int8_t signed char
#define int16_t short
#define int32_t int
#define int64_t long long
#define uint8_t unsigned char
#define uint16_t unsigned short
#define uint32_t unsigned
#define uint64_t unsigned long long
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fc00000)
#endif
#define copysign(a, b) copysign((double)(a), (double)(b)) /* in C++ an int fits two overloads */

/* Where the C back end has polynomials and masks, a GPU's own functions do better. */
#define exp_float expf
#define log_float logf
#define log1p_float log1pf
#define tanh_float tanhf
INLINE float choose_float(int first, float a, float b) { return first ? a : b; }
INLINE double choose_double(int first, double a, double b) { return first ? a : b; }
INLINE double log_gamma(double x) { return x == -INFINITY ? x : lgamma(x); }
INLINE float log_gamma_float(float x) { return log_gamma(x); }

#define atomic_maximum(flag, raised) if (raised) atomicMax(flag, 1)
INLINE void atomic_add(float *p, float x) { atomicAdd(p, x); }
INLINE void atomic_add(double *p, double x) { atomicAdd(p, x); }
INLINE void atomic_add(int32_t *p, int32_t x) { atomicAdd(p, x); }
INLINE void atomic_add(uint32_t *p, uint32_t x) { atomicAdd(p, x); }
INLINE void atomic_add(uint64_t *p, uint64_t x) { atomicAdd(p, x); }
INLINE void atomic_add(int64_t *p, int64_t x) { atomicAdd((uint64_t *)p, (uint64_t)x); }

/* A tree reduction, which leaves the result in lane 0. An output's lanes are `distance` threads apart.
   In each round the lower half reads what the upper half has just written, and only the lower half goes on.
   So between two barriers no slot is both read and written. The last barrier frees the slots for reuse. */
__shared__ uint64_t slots[THREADS];
#define JOIN_LANES(type, sum, lanes, distance, joined) { \
  for (int gap = (lanes) / 2; gap; gap /= 2) { \
    if (lane >= gap && lane < 2 * gap) memcpy(&slots[threadIdx.x], &sum, sizeof(type)); \
    __syncthreads(); \
    if (lane < gap) { \
      type a = sum, b; \
      memcpy(&b, &slots[threadIdx.x + gap * (distance)], sizeof(type)); \
      sum = joined; \
    } \
  } \
  __syncthreads(); \
}
