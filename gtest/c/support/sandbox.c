#include "sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { FIRST_UID = 60000, NEEDS_MOUNTS = OWN_MOUNTS | OWN_SHM | NO_PROC_OR_SYS | READ_ONLY_SHM };

#define MUST(call) ((call) >= 0 ? (void)0 : FAIL("%s: %s", #call, strerror(errno)))

/* Refuses `call`: always, or only when its first argument is `*argument`. */
static void forbid(unsigned call, const unsigned *argument)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, argument ? *argument : 0, 0, argument != NULL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}));
}

void forbid_call(unsigned call)
{
    forbid(call, NULL);
}

static void install_filters(unsigned walls)
{
    static const unsigned calls[][2] = {
        {NO_COPIES, SYS_process_vm_readv}, {NO_COPIES, SYS_process_vm_writev},
        {NO_MEMFD, SYS_memfd_create},      {NO_SYSV, SYS_shmget},
        {NO_SYSV, SYS_shmat},              {NO_SYSV, SYS_shmctl},
        {NO_SENDMSG, SYS_sendmsg},         {NO_MEMBARRIER, SYS_membarrier},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (walls & calls[i][0]) {
            forbid_call(calls[i][1]);
        }
    }
    if (walls & NO_UNIX_SOCKETS) {
        forbid(SYS_socket, &(unsigned){AF_UNIX});
    }
}

static void write_file(const char *path, const char *format, unsigned number)
{
    int file = open(path, O_WRONLY);
    MUST(file);
    MUST(dprintf(file, format, number));
    close(file);
}

static void become_root_of_own_users(void)
{
    unsigned user = geteuid(), group = getegid();
    MUST(unshare(CLONE_NEWUSER));
    write_file("/proc/self/setgroups", "deny", 0);
    write_file("/proc/self/uid_map", "0 %u 1", user);
    write_file("/proc/self/gid_map", "0 %u 1", group);
}

static void become_first_process(void)
{
    MUST(unshare(CLONE_NEWPID));
    fflush(NULL);
    pid_t child = fork();
    MUST(child);
    if (child != 0) {
        check_join(child);
        _exit(EXIT_SUCCESS);
    }
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

static void start_own_network(void)
{
    MUST(unshare(CLONE_NEWNET));
    int handle = socket(AF_INET, SOCK_DGRAM, 0);
    MUST(ioctl(handle, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}));
    close(handle);
}

static void start_own_mounts(void)
{
    MUST(unshare(CLONE_NEWNS));
    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

void replace_shm(const char *size)
{
    char options[32];
    snprintf(options, sizeof(options), "size=%s", size);
    start_own_mounts();
    MUST(mount("shm", "/dev/shm", "tmpfs", 0, options));
}

static void change_mounts(unsigned walls)
{
    start_own_mounts();
    if (walls & OWN_PIDS) {
        MUST(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL));
    }
    if (walls & OWN_SHM) {
        replace_shm("1m");
    }
    if (walls & READ_ONLY_SHM) {
        MUST(mount(NULL, "/dev/shm", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL));
    }
    if (walls & NO_PROC_OR_SYS) {
        MUST(mount("none", "/proc", "tmpfs", MS_RDONLY, NULL));
        MUST(mount("none", "/sys", "tmpfs", MS_RDONLY, NULL));
    }
}

static void become_user(unsigned id)
{
    /* This loads the plugins, from a folder that the new user may not be able to read. */
    ucp_config_t *config;
    CHECK_OK(ucp_config_read(NULL, NULL, &config));
    ucp_config_release(config);
    MUST(setgroups(0, NULL));
    MUST(setgid(id));
    MUST(setuid(id));
    /* As if it had been started by that user. */
    MUST(prctl(PR_SET_DUMPABLE, 1));
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

void enter_sandbox(unsigned walls)
{
    if (walls & OWN_USERS) {
        become_root_of_own_users();
    }
    if (walls & OWN_PIDS) {
        become_first_process();
    }
    if (walls & OWN_IPC) {
        MUST(unshare(CLONE_NEWIPC));
    }
    if (walls & OWN_NETWORK) {
        start_own_network();
    }
    if (walls & NEEDS_MOUNTS) {
        change_mounts(walls);
    }
    if (walls & OWN_UID) {
        become_user(FIRST_UID + rank);
    }
    if (walls & NOT_DUMPABLE) {
        MUST(prctl(PR_SET_DUMPABLE, 0));
    }
    install_filters(walls);
}

void require_walls(unsigned walls)
{
    only_on_rucx();
    if (check_light()) {
        check_skip("valgrind needs what the sandbox takes away");
    }
    pid_t child = check_fork();
    if (child == 0) {
        bool may = (!(walls & OWN_USERS) || unshare(CLONE_NEWUSER) == 0);
        _exit(may && (!(walls & OWN_UID) || setuid(FIRST_UID) == 0) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (status != 0) {
        check_skip(walls & OWN_UID ? "needs root, to become other users" : "needs user namespaces");
    }
}

unsigned files_in_dev_shm(void)
{
    DIR *folder = opendir("/dev/shm");
    CHECK(folder != NULL);
    unsigned count = 0;
    for (struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    }
    closedir(folder);
    return count;
}

void check_nothing_is_left(void)
{
    CHECK_EQ(files_in_dev_shm(), 0);
    struct shm_info segments;
    MUST(shmctl(0, SHM_INFO, (struct shmid_ds *)&segments));
    CHECK_EQ(segments.used_ids, 0);
}
