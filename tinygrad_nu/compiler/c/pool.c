/* The threads, shared by all compiled functions of a process. They run a program phase by phase.

   A phase has one chunk of work for each thread. The caller claims the chunks that no worker has started, so a
   worker that is asleep, or has no core, delays nothing. Which thread runs a chunk does not affect the result. */

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

enum { MOST_THREADS = 64, SPIN_NS = 20000, LINGER_NS = 1000000 };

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
  pthread_mutex_t lock;
  pthread_cond_t changed;
} flag;

static flag offered[MOST_THREADS], unfinished;
static atomic_int in_use;
static int workers;
static const segment *current;
static int64_t current_phase, current_first, current_end;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void await(flag *f, int wanted) {
  for (int64_t start = now(), waited = 0; waited < LINGER_NS; waited = now() - start) {
    for (int i = 0; i < 200; i++)
      if (f->value == wanted) return;
    if (waited > SPIN_NS) sched_yield();
  }
  pthread_mutex_lock(&f->lock);
  f->sleeping = 1;
  while (f->value != wanted) pthread_cond_wait(&f->changed, &f->lock);
  f->sleeping = 0;
  pthread_mutex_unlock(&f->lock);
}

static void wake(flag *f) {
  if (!f->sleeping) return;
  pthread_mutex_lock(&f->lock);
  pthread_mutex_unlock(&f->lock);
  pthread_cond_signal(&f->changed);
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
  const flag fresh = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
  for (int chunk = 0; chunk < MOST_THREADS; chunk++) offered[chunk] = fresh;
  unfinished = fresh;
  workers = 0, in_use = 0;
}

__attribute__((constructor)) static void set_up(void) {
  reset();
  pthread_atfork(0, 0, reset);
}

static void start_workers(int64_t chunks) {
  sigset_t all, before; /* signals such as Ctrl-C must go to Python's threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_attr_t roomy; /* a product keeps its panel on the stack */
  pthread_attr_init(&roomy);
  pthread_attr_setstacksize(&roomy, 1 << 20);
  for (pthread_t thread; workers < chunks - 1;)
    if (!pthread_create(&thread, &roomy, work, (void *)(intptr_t)++workers)) pthread_detach(thread);
  pthread_attr_destroy(&roomy);
  pthread_sigmask(SIG_SETMASK, &before, 0);
}

static void run_together(const segment *s, int64_t phase, int64_t first, int64_t end) {
  const int64_t *starts = s->starts + phase * s->chunks;
  if (workers < s->chunks - 1) start_workers(s->chunks);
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
