/* The shared file, and the thread that plays this process's adapter. */
#include "model.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <time.h>

struct fabric *fabric;
struct local_qp *local_qps;
struct local_cq *local_cqs;
const union ibv_gid own_gid = {.raw = {0xfe, 0x80, [15] = 1}};
uint8_t mlx5_model_next_syndrome;
bool mlx5_model_is_paused;

/* Guards the two lists. It is taken before the fabric's lock. */
static pthread_mutex_t local_lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_running;

static void lock_local(void)
{
    pthread_mutex_lock(&local_lock);
}

static void unlock_local(void)
{
    pthread_mutex_unlock(&local_lock);
}

static void lock_shared(void)
{
    if (pthread_mutex_lock(&fabric->lock) == EOWNERDEAD) {
        pthread_mutex_consistent(&fabric->lock);
    }
}

void lock_fabric(void)
{
    lock_local();
    lock_shared();
}

void unlock_fabric(void)
{
    pthread_mutex_unlock(&fabric->lock);
    unlock_local();
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

bool is_roce(void)
{
    return getenv("MLX5_MODEL_ROCE") != NULL;
}

uint32_t round_up(uint32_t count)
{
    return count <= 1 ? 1 : 1u << (32 - __builtin_clz(count - 1));
}

void *new_pages(size_t size)
{
    return memset(aligned_alloc(4096, (size + 4095) & -4096ul), 0, size);
}

void *claim(void *table, size_t size, uint32_t count, uint32_t *last)
{
    for (uint32_t tries = 0; tries < count; tries++) {
        pid_t *owner = (pid_t *)((char *)table + ++*last % count * size);
        if (*owner == 0) {
            memset(owner, 0, size);
            *owner = getpid();
            return owner;
        }
    }
    errno = ENOMEM;
    return NULL;
}

static bool take_turn(bool heeds_pause)
{
    bool was_busy = false;
    lock_local();
    if (heeds_pause && __atomic_load_n(&mlx5_model_is_paused, __ATOMIC_ACQUIRE)) {
        unlock_local();
        return false;
    }
    for (struct local_qp *qp = local_qps; qp; qp = qp->next) {
        if (has_work(qp)) {
            lock_shared();
            was_busy |= execute(qp);
            pthread_mutex_unlock(&fabric->lock);
        }
    }
    for (struct local_cq *cq = local_cqs; cq; cq = cq->next) {
        was_busy |= raise_event(cq);
    }
    unlock_local();
    return was_busy;
}

bool mlx5_model_take_turn(void)
{
    return take_turn(false);
}

/* No store wakes a thread, so this one naps, for longer and longer. */
static void *play_adapter(void *unused)
{
    prctl(PR_SET_TIMERSLACK, 1000);
    for (long nap = 0;; nanosleep(&(struct timespec){0, 15000 + nap}, NULL)) {
        if (take_turn(true)) {
            nap = 0;
        } else if (nap < 1000000) {
            nap += nap / 8 + 1000;
        }
    }
    return unused;
}

static void forget_parent(void)
{
    local_qps = NULL, local_cqs = NULL, is_running = false;
    unlock_local();
}

__attribute__((constructor)) static void open_fabric(void)
{
    int file = open("/dev/shm/mlx5-model", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && flock(file, LOCK_EX) == 0);
    bool is_new = lseek(file, 0, SEEK_END) == 0;
    REQUIRE(ftruncate(file, sizeof *fabric) == 0);
    fabric = mmap(NULL, sizeof *fabric, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (is_new) {
        pthread_mutexattr_t attr;
        pthread_mutexattr_init(&attr);
        pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&fabric->lock, &attr);
    }
    flock(file, LOCK_UN);
    close(file);
    pthread_atfork(lock_local, unlock_local, forget_parent);
}

void start_adapter(void)
{
    if (!__atomic_exchange_n(&is_running, true, __ATOMIC_RELAXED)) {
        pthread_t thread;
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        REQUIRE(pthread_create(&thread, NULL, play_adapter, NULL) == 0);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
}
