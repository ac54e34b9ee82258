/* The two processes: starting, pinning and keeping them in step. */
#include "bench.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIBLINGS_MAX = 64 };

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("bench: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(EXIT_FAILURE);
}

void require(bool succeeded, const char *call)
{
    if (!succeeded) {
        die("%s: %s", call, strerror(errno));
    }
}

void give_way(void)
{
    sched_yield();
}

/* The hardware threads of a CPU's core, as the kernel lists them. */
static void read_siblings(int cpu, char *siblings)
{
    char path[96];
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
             cpu);
    FILE *file = fopen(path, "re");
    if (file == NULL || fgets(siblings, SIBLINGS_MAX, file) == NULL) {
        snprintf(siblings, SIBLINGS_MAX, "%d", cpu);
    }
    if (file != NULL) {
        fclose(file);
    }
}

/* The first allowed CPU and the next one, on another core if there is one. */
static void choose_cpus(int cpus[2])
{
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof(allowed), &allowed) == 0, "sched_getaffinity");
    int first = 0;
    while (!CPU_ISSET(first, &allowed)) {
        first++;
    }
    char first_core[SIBLINGS_MAX], core[SIBLINGS_MAX];
    read_siblings(first, first_core);
    cpus[0] = cpus[1] = first;
    for (int cpu = first + 1; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed)) {
            cpus[1] = cpu;
            read_siblings(cpu, core);
            if (strcmp(core, first_core) != 0) {
                return;
            }
        }
    }
}

static void connect_over_loopback(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, any, length) == 0 && listen(listener, 1) == 0, "listen");
    require(getsockname(listener, any, &length) == 0, "getsockname");
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(ends[0], any, length) == 0, "connect");
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
    for (int end = 0, on = 1; end < 2; end++) {
        require(setsockopt(ends[end], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0, "accept");
    }
}

/* Rank 0 would otherwise spin for ever, waiting for a process that has failed. */
static void on_child_end(int number, siginfo_t *child, void *context)
{
    (void)number, (void)context;
    if (child->si_code != CLD_EXITED || child->si_status != EXIT_SUCCESS) {
        static const char message[] = "bench: another process failed\n";
        (void)!write(STDERR_FILENO, message, sizeof(message) - 1);
        _exit(EXIT_FAILURE);
    }
}

void *sides_share(size_t size)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED, "mmap");
    return shared;
}

bool sides_fork(void)
{
    struct sigaction action = {.sa_sigaction = on_child_end,
                               .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART};
    require(sigaction(SIGCHLD, &action, NULL) == 0, "sigaction");
    pid_t child = fork();
    require(child >= 0 && (child > 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0), "fork");
    return child == 0;
}

/* As a container's filter does. */
void sides_forbid_cma(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
    struct sock_fprog program = {COUNT_OF(filter), filter};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
            "seccomp");
}

void sides_start(struct side *side, bool with_socket)
{
    int cpus[2], ends[2] = {-1, -1};
    choose_cpus(cpus);
    side->shares_cpu = cpus[0] == cpus[1];
    if (side->shares_cpu) {
        fputs("bench: both processes share one CPU, so the figures show the scheduler\n", stderr);
    }
    if (with_socket) {
        connect_over_loopback(ends);
    }
    side->meeting = sides_share(sizeof(struct meeting));
    side->rank = sides_fork();
    side->socket = ends[side->rank];

    cpu_set_t mine;
    CPU_ZERO(&mine);
    CPU_SET(cpus[side->rank], &mine);
    require(sched_setaffinity(0, sizeof(mine), &mine) == 0, "sched_setaffinity");
}

void sides_finish(struct side *side)
{
    if (side->rank == 0) {
        require(wait(NULL) > 0, "wait");
    }
}

/* Calls progress meanwhile, since the other side may need an answer to get here. */
void sides_meet(struct side *side)
{
    struct lone_word *arrivals = side->meeting->arrivals;
    uint64_t count = ++arrivals[side->rank].value;
    while (arrivals[!side->rank].value < count) {
        side->worker != NULL ? progress(side) : relax(side);
    }
}

const void *sides_swap(struct side *side, const void *bytes, size_t size)
{
    if (size > MAX_PARCEL) {
        die("an address or key of %zu bytes is over the limit of %d", size, MAX_PARCEL);
    }
    sides_meet(side);
    memcpy(side->meeting->parcel[side->rank], bytes, size);
    sides_meet(side);
    return side->meeting->parcel[!side->rank];
}
