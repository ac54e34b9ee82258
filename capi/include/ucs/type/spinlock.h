/* Spin locks. */
#ifndef RUCX_UCS_TYPE_SPINLOCK_H
#define RUCX_UCS_TYPE_SPINLOCK_H

#include <ucs/type/status.h>
#include <pthread.h>

BEGIN_C_DECLS

/* Strict ISO C makes glibc hide these. */
#if defined(__GLIBC__) && !defined(__USE_XOPEN2K)
typedef volatile int pthread_spinlock_t;
int pthread_spin_init(pthread_spinlock_t *lock, int scope);
int pthread_spin_lock(pthread_spinlock_t *lock);
int pthread_spin_trylock(pthread_spinlock_t *lock);
int pthread_spin_unlock(pthread_spinlock_t *lock);
#endif

#pragma rucx types ucs/spinlock

#pragma rucx symbols ucs_spinlock_

#pragma rucx symbols ucs_recursive_spinlock_

#define RUCX_NO_OWNER (~(pthread_t)0)

static inline ucs_status_t ucs_spinlock_init(ucs_spinlock_t *lock, int flags)
{
    int scope = flags & UCS_SPINLOCK_FLAG_SHARED ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE;
    return pthread_spin_init(&lock->lock, scope) ? UCS_ERR_IO_ERROR : UCS_OK;
}

static inline void ucs_spin_lock(ucs_spinlock_t *lock)
{
    pthread_spin_lock(&lock->lock);
}

/** Returns whether it took the lock. */
static inline int ucs_spin_try_lock(ucs_spinlock_t *lock)
{
    return !pthread_spin_trylock(&lock->lock);
}

static inline void ucs_spin_unlock(ucs_spinlock_t *lock)
{
    pthread_spin_unlock(&lock->lock);
}

static inline ucs_status_t ucs_recursive_spinlock_init(ucs_recursive_spinlock_t *lock, int flags)
{
    lock->owner = RUCX_NO_OWNER;
    lock->count = 0;
    return ucs_spinlock_init(&lock->super, flags);
}

static inline int ucs_recursive_spin_is_owner(const ucs_recursive_spinlock_t *lock, pthread_t thread)
{
    return __atomic_load_n(&lock->owner, __ATOMIC_RELAXED) == thread;
}

/** Returns whether it took the lock. */
static inline int ucs_recursive_spin_trylock(ucs_recursive_spinlock_t *lock)
{
    int taken = ucs_recursive_spin_is_owner(lock, pthread_self()) || ucs_spin_try_lock(&lock->super);
    if (taken && lock->count++ == 0) {
        __atomic_store_n(&lock->owner, pthread_self(), __ATOMIC_RELAXED);
    }
    return taken;
}

static inline void ucs_recursive_spin_lock(ucs_recursive_spinlock_t *lock)
{
    if (!ucs_recursive_spin_trylock(lock)) {
        ucs_spin_lock(&lock->super);
        lock->count = 1;
        __atomic_store_n(&lock->owner, pthread_self(), __ATOMIC_RELAXED);
    }
}

static inline void ucs_recursive_spin_unlock(ucs_recursive_spinlock_t *lock)
{
    if (lock->count-- == 1) {
        __atomic_store_n(&lock->owner, RUCX_NO_OWNER, __ATOMIC_RELAXED);
        ucs_spin_unlock(&lock->super);
    }
}

END_C_DECLS

#endif
