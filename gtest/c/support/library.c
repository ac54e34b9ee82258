#include "fixture.h"

#include <dlfcn.h>
#include <sys/mman.h>

static int captured = -1, real_output = -1;

bool is_rucx(void)
{
    return dlopen("librucx.so.0", RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

void only_on_rucx(void)
{
    if (!is_rucx()) {
        check_skip("only rucx promises this");
    }
}

/* The log goes to standard output. Failed checks use standard error, and so stay visible. */
void capture_start(void)
{
    fflush(stdout);
    captured = memfd_create("log", MFD_CLOEXEC);
    real_output = dup(STDOUT_FILENO);
    CHECK(dup2(captured, STDOUT_FILENO) == STDOUT_FILENO);
}

const char *capture_end(void)
{
    static char *text;
    fflush(stdout);
    CHECK(dup2(real_output, STDOUT_FILENO) == STDOUT_FILENO);
    off_t size = lseek(captured, 0, SEEK_END);
    free(text);
    text = check_alloc(size + 1);
    CHECK_EQ(pread(captured, text, size, 0), size);
    text[size] = '\0';
    close(captured);
    close(real_output);
    return text;
}

static FILE *stream;
static char *printed;

FILE *paper(void)
{
    static size_t size;
    free(printed);
    return stream = open_memstream(&printed, &size);
}

const char *reading(void)
{
    CHECK(fclose(stream) == 0);
    return printed;
}

bool is_over_rdma(void)
{
    const char *transports = getenv("UCX_TLS") ?: "";
    return strstr(transports, "mlx5") != NULL || strstr(transports, "verbs") != NULL;
}

ucs_status_t status_of_death(void)
{
    return is_over_rdma() ? UCS_ERR_ENDPOINT_TIMEOUT : UCS_ERR_CONNECTION_RESET;
}
