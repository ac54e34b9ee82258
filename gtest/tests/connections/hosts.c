#include "hosts.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/wait.h>

typedef void (*task)(void);

struct outcome failure;
void *peer_address;
bool is_near = true;
/* Our child, which has the far host's network, and its own, which is that host's first process. */
static pid_t keeper, far_process;

static void shell(const char *prefix, const char *format, va_list arguments)
{
    char command[1024];
    CHECK(vsnprintf(command, sizeof(command), format, arguments) < (int)sizeof(command));
    pid_t child = check_fork();
    if (child == 0) {
        execl("/bin/sh", "sh", "-c", prefix, command, NULL);
        FAIL("cannot run a shell");
    }
    int status;
    if (waitpid(child, &status, 0) != child || status != 0) {
        FAIL("this failed: %s", command);
    }
}

void near_shell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    shell("exec sh -ec \"$0\"", format, arguments);
    va_end(arguments);
}

void far_shell(const char *format, ...)
{
    char prefix[128];
    snprintf(prefix, sizeof(prefix), "exec nsenter --target %d --net sh -ec \"$0\"", keeper);
    va_list arguments;
    va_start(arguments, format);
    shell(prefix, format, arguments);
    va_end(arguments);
}

static void serve(void)
{
    is_near = false;
    CHECK(mount("proc", "/proc", "proc", 0, NULL) == 0);
    CHECK(mount("shm", "/dev/shm", "tmpfs", 0, NULL) == 0);
    near_shell("ip link set lo up");
    for (;;) {
        channel_write("", 1);
        channel_sleep();
        task *body = channel_read();
        (*body)();
        free(body);
    }
}

void hosts_start(int networks)
{
    only_on_rucx();
    keeper = forked_start();
    if (keeper == 0) {
        CHECK(unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNS) == 0);
        pid_t first = fork();
        if (first == 0) {
            serve();
        }
        _exit(waitpid(first, NULL, 0) != first);
    }
    far_finish();
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task/%d/children", keeper, keeper);
    FILE *children = fopen(path, "r");
    CHECK(children != NULL && fscanf(children, "%d", &far_process) == 1);
    fclose(children);
    /* Or the far host would vanish, cables and all, a moment after its process has ended. */
    snprintf(path, sizeof(path), "/proc/%d/ns/net", keeper);
    CHECK(open(path, O_RDONLY | O_CLOEXEC) >= 0);
    for (int n = 1; n <= networks; n++) {
        lay_cable(n);
        near_shell("ip address add 10.0.%d.1/24 dev near%d", n, n);
        far_shell("ip address add 10.0.%d.2/24 dev far%d", n, n);
    }
}

void lay_cable(int n)
{
    /* Without automatic IPv6 addresses, a device has only those that its case gives it. */
    near_shell("ip link add near%d type veth peer name far%d netns %d;"
               "ip link set near%d addrgenmode none; ip link set near%d up",
               n, n, keeper, n, n);
    far_shell("ip link set far%d addrgenmode none; ip link set far%d up", n, n);
}

void filter(int network, const char *verdict)
{
    static const char rule[] =
        "nft 'add table inet faults;"
        "add chain inet faults in { type filter hook input priority 0; };"
        "add rule inet faults in iifname %s%d meta l4proto tcp %s'";
    near_shell(rule, "near", network, verdict);
    far_shell(rule, "far", network, verdict);
}

void unfilter(void)
{
    near_shell("nft delete table inet faults");
    far_shell("nft delete table inet faults");
}

void far_start(task body)
{
    channel_write(&body, sizeof(body));
}

void far_finish(void)
{
    free(channel_read());
}

void far_run(task body)
{
    far_start(body);
    far_finish();
}

void both_run(task body)
{
    far_start(body);
    body();
    far_finish();
}

void far_signal(int signal)
{
    CHECK(kill(far_process, signal) == 0);
    if (signal == SIGSTOP) {
        near_shell("while grep -h ^State /proc/%d/task/*/status | grep -qv stopped;"
                   "do sleep 0.01; done",
                   far_process);
    } else if (signal == SIGKILL) {
        far_reap();
    }
}

void far_reap(void)
{
    CHECK_EQ(waitpid(keeper, NULL, 0), keeper);
}

static void connect_in(ucp_err_handling_mode_t mode)
{
    here = node_open(TAG);
    size_t size;
    void *mine = node_address(here, &size);
    channel_write(mine, size);
    peer_address = channel_read();
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, .err_mode = mode};
    if (mode != UCP_ERR_HANDLING_MODE_NONE) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_handler = (ucp_err_handler_t){record_failure, &failure};
    }
    here->ep = node_connect_with(here, peer_address, params);
    free(mine);
}

static void connect_as_told(void)
{
    ucp_err_handling_mode_t *mode = channel_read();
    connect_in(*mode);
    free(mode);
}

void hosts_connect(ucp_err_handling_mode_t near_mode, ucp_err_handling_mode_t far_mode)
{
    far_start(connect_as_told);
    channel_write(&far_mode, sizeof(far_mode));
    connect_in(near_mode);
    far_finish();
}

static void close_node(void)
{
    CHECK_EQ(failure.calls, 0);
    forked_close();
}

static void quit(void)
{
    _exit(EXIT_SUCCESS);
}

void hosts_finish(void)
{
    both_run(close_node);
    far_start(quit);
    far_reap();
}
