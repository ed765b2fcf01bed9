/* The threads, shared by all compiled functions of a process. They run a program phase by phase.

   A phase has one chunk of work for each thread. The caller claims the chunks that no worker has started, so a
   worker that is asleep, or has no core, delays nothing. Which thread runs a chunk does not affect the result. */

#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdint.h>

_Static_assert(sizeof(void *) == 8, "compiled C needs a 64-bit Python");

enum { MOST_THREADS = 64, SPIN_NS = 20000, LINGER_NS = 1000000 };
enum { STACK_BYTES = 1 << 20 }; /* a product keeps its panel on the stack */

static void *work(void *chunk);
static void reset(void);

/* What the system provides: a mutex, a condition variable, a clock and threads. */
#ifdef _WIN32
#ifndef __clang__
#error "gcc for Windows does not align vectors on the stack"
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef struct {
  SRWLOCK mutex;
  CONDITION_VARIABLE changed;
} monitor;
#define NEW_MONITOR {SRWLOCK_INIT, CONDITION_VARIABLE_INIT}

static void lock(monitor *m) { AcquireSRWLockExclusive(&m->mutex); }
static void unlock(monitor *m) { ReleaseSRWLockExclusive(&m->mutex); }
static void sleep_on(monitor *m) { SleepConditionVariableSRW(&m->changed, &m->mutex, INFINITE, 0); }
static void notify(monitor *m) { WakeConditionVariable(&m->changed); }
static void yield(void) { SwitchToThread(); }

static int64_t now(void) {
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&rate);
  return ticks.QuadPart * (1e9 / rate.QuadPart);
}

static DWORD WINAPI enter(void *chunk) { return work(chunk), 0; }

static void start_worker(void *chunk) {
  HANDLE thread = CreateThread(0, STACK_BYTES, enter, chunk, STACK_SIZE_PARAM_IS_A_RESERVATION, 0);
  if (thread) CloseHandle(thread);
}

static void reset_after_forks(void) {}
#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef struct {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
} monitor;
#define NEW_MONITOR {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}

static void lock(monitor *m) { pthread_mutex_lock(&m->mutex); }
static void unlock(monitor *m) { pthread_mutex_unlock(&m->mutex); }
static void sleep_on(monitor *m) { pthread_cond_wait(&m->changed, &m->mutex); }
static void notify(monitor *m) { pthread_cond_signal(&m->changed); }
static void yield(void) { sched_yield(); }

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void start_worker(void *chunk) {
  sigset_t all, before; /* signals such as Ctrl-C must go to Python's threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  pthread_attr_t roomy;
  pthread_attr_init(&roomy);
  pthread_attr_setstacksize(&roomy, STACK_BYTES);
  if (!pthread_create(&thread, &roomy, work, chunk)) pthread_detach(thread);
  pthread_attr_destroy(&roomy);
  pthread_sigmask(SIG_SETMASK, &before, 0);
}

static void reset_after_forks(void) { pthread_atfork(0, 0, reset); }
#endif

typedef struct {
  void (*kernel)(void **);
  void **pointers;
  int64_t count;          /* of the pointers, where some of them move from one step of a scan to the next, */
  const int64_t *strides; /* by this many bytes */
} task;

/* The phases between two calls to NumPy. */
typedef struct {
  int64_t chunks, phases;
  const int64_t *starts; /* of each chunk's tasks, for each phase in turn, and then the end */
  const task *tasks;
  int32_t *fault;
  int64_t first, end; /* the steps of a scan to run them for; elsewhere 0 and 1 */
  int64_t *times;     /* when profiling: each task's nanoseconds */
} segment;

/* A number to wait on: by spinning at first, then by yielding, and at last asleep. */
typedef struct {
  _Alignas(128) atomic_int value;
  atomic_int sleeping;
  monitor monitor;
} flag;

static flag offered[MOST_THREADS], unfinished;
static atomic_int in_use;
static int workers;
static const segment *current;
static int64_t current_phase, current_first, current_end;

static void await(flag *f, int wanted) {
  for (int64_t start = now(), waited = 0; waited < LINGER_NS; waited = now() - start) {
    for (int i = 0; i < 200; i++)
      if (f->value == wanted) return;
    if (waited > SPIN_NS) yield();
  }
  lock(&f->monitor);
  f->sleeping = 1;
  while (f->value != wanted) sleep_on(&f->monitor);
  f->sleeping = 0;
  unlock(&f->monitor);
}

static void wake(flag *f) {
  if (!f->sleeping) return;
  lock(&f->monitor);
  unlock(&f->monitor);
  notify(&f->monitor);
}

static void run_task(const task *t, int64_t step) {
  if (!t->count) return t->kernel(t->pointers);
  void *moved[t->count];
  for (int64_t i = 0; i < t->count; i++) moved[i] = (char *)t->pointers[i] + step * t->strides[i];
  t->kernel(moved);
}

static void run_tasks(const segment *s, int64_t from, int64_t to, int64_t first, int64_t end) {
  for (int64_t step = first; step < end; step++)
    for (int64_t i = s->starts[from]; i < s->starts[to]; i++) {
      int64_t start = s->times ? now() : 0;
      run_task(s->tasks + i, step);
      if (s->times) s->times[i] += now() - start;
    }
}

static void claim(int64_t chunk) {
  if (!atomic_exchange(&offered[chunk].value, 0)) return;
  int64_t row = current_phase * current->chunks + chunk;
  run_tasks(current, row, row + 1, current_first, current_end);
  if (--unfinished.value == 0) wake(&unfinished);
}

static void *work(void *chunk) {
  for (;;) {
    await(&offered[(intptr_t)chunk], 1);
    claim((intptr_t)chunk);
  }
}

/* A forked child has none of its parent's threads, and starts its own. */
static void reset(void) {
  const flag fresh = {.monitor = NEW_MONITOR};
  for (int chunk = 0; chunk < MOST_THREADS; chunk++) offered[chunk] = fresh;
  unfinished = fresh;
  workers = 0, in_use = 0;
}

__attribute__((constructor)) static void set_up(void) {
  reset();
  reset_after_forks();
}

static void run_together(const segment *s, int64_t phase, int64_t first, int64_t end) {
  const int64_t *starts = s->starts + phase * s->chunks;
  while (workers < s->chunks - 1) start_worker((void *)(intptr_t)++workers);
  current = s, current_phase = phase, current_first = first, current_end = end;
  for (int64_t chunk = 1; chunk < s->chunks; chunk++)
    if (starts[chunk] < starts[chunk + 1]) unfinished.value++, offered[chunk].value = 1, wake(&offered[chunk]);
  run_tasks(s, phase * s->chunks, phase * s->chunks + 1, first, end);
  for (int64_t chunk = s->chunks - 1; chunk > 0; chunk--) claim(chunk);
  await(&unfinished, 0);
}

/* Returns 1, without starting another phase, as soon as the fault flag is up. */
int run(const segment *s) {
  int64_t at_once = s->phases == 1 ? s->end - s->first : 1; /* in one phase, no chunk ever waits for another */
  for (int64_t step = s->first; step < s->end; step += at_once)
    for (int64_t phase = 0; phase < s->phases && !*s->fault; phase++) {
      int64_t row = phase * s->chunks;
      int alone = s->starts[row + 1] == s->starts[row + s->chunks];
      if (alone || atomic_exchange(&in_use, 1)) {
        run_tasks(s, row, row + s->chunks, step, step + at_once);
      } else {
        run_together(s, phase, step, step + at_once);
        in_use = 0;
      }
    }
  int fault = *s->fault;
  *s->fault = 0;
  return fault;
}
