/* How CPU threads share a run. */
#ifndef PPL_THREADS_H
#define PPL_THREADS_H

#include "driver/ppl_run.h"

#define PPL_READ(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define PPL_WRITE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define PPL_INCREASE(field, amount) __atomic_add_fetch(&(field), amount, __ATOMIC_ACQ_REL)

/* Stop all chains. Returns whether this is the first failure. */
PPL_FUNCTION int ppl_fail(ppl_run *run, ppl_int status) {
  ppl_int none = 0;
  PPL_WRITE(run->stop, 1);
  return __atomic_compare_exchange_n(&run->status, &none, status, 0, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
}

#ifdef _WIN32
void Sleep(unsigned long milliseconds);
#define PPL_YIELD() Sleep(0)
#define PPL_NAP() Sleep(1)
#else
int sched_yield(void);
int usleep(unsigned microseconds);
#define PPL_YIELD() sched_yield()
#define PPL_NAP() usleep(50)
#endif

/* Wait a little: at first awake, since most waits take microseconds, then making way for others. */
PPL_INLINE void ppl_wait(ppl_int times_waited) {
  if (times_waited > 2000) {
    PPL_NAP();
  } else if (times_waited > 100) {
    PPL_YIELD();
  } else {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

#endif
