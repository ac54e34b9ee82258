/* What UCX's Java binding imports from libucs. UCX declares these four in no installed header. */
#include "check.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/debug.h>

void *ucs_malloc(size_t size, const char *name);
void ucs_free(void *ptr);
void ucs_debug_disable_signals(void);
void ucs_fatal_error_format(const char *file, unsigned line, const char *function,
                            const char *format, ...);

CASE(memory_is_given_and_taken_back)
{
    char *block = ucs_malloc(1000, "a block");
    CHECK(block != NULL);
    pattern_fill(block, 1000, 1);
    CHECK_PATTERN(block, 1000, 1);
    ucs_free(block);
    ucs_free(NULL);
}

static bool is_handled(int number)
{
    struct sigaction action;
    CHECK(sigaction(number, NULL, &action) == 0);
    return action.sa_handler != SIG_DFL;
}

/* A Java virtual machine finds null pointers by their faults. */
CASE(faults_are_given_back_to_the_application)
{
    setenv("UCX_HANDLE_ERRORS", "bt", true);
    ucs_debug_disable_signal(SIGFPE);
    CHECK(!is_handled(SIGFPE) && is_handled(SIGSEGV) && is_handled(SIGBUS));
    ucs_debug_disable_signals();
    CHECK(!is_handled(SIGSEGV) && !is_handled(SIGBUS));
}

/* The binding offers each of a context's settings here too. */
CASE(a_setting_of_contexts_is_passed_over_in_silence)
{
    CHECK_STATUS(ucs_global_opts_set_value("TLS", "tcp"), UCS_ERR_NO_ELEM);
}

CASE(a_failed_assertion_says_why_and_aborts)
{
    FILE *errors = tmpfile();
    CHECK(errors != NULL);
    pid_t child = check_fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(fileno(errors), STDERR_FILENO);
        ucs_fatal_error_format("binding.cc", 7, "load", "%s is %d", "the answer", 41);
        exit(0);
    }
    int wait_status;
    CHECK(waitpid(child, &wait_status, 0) == child);
    CHECK(WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGABRT);
    char text[4096] = "";
    CHECK(pread(fileno(errors), text, sizeof(text) - 1, 0) > 0);
    CHECK_CONTAINS(text, "binding.cc:7");
    CHECK_CONTAINS(text, "the answer is 41");
}
