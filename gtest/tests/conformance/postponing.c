/* Starts up, connects to the worker whose address is in the file `argv[1]` or else saves its own
 * there, and prints its memory map. */
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

static void meet(ucp_worker_h worker, const char *path)
{
    static char theirs[1 << 16];
    FILE *file = fopen(path, "r");
    if (file != NULL && fread(theirs, 1, sizeof theirs, file) > 0) {
        ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = (ucp_address_t *)theirs};
        ucp_ep_h ep;
        printf("connecting: %s\n", ucs_status_string(ucp_ep_create(worker, &params, &ep)));
        return;
    }
    ucp_address_t *ours;
    size_t length;
    if (ucp_worker_get_address(worker, &ours, &length) != UCS_OK || !(file = fopen(path, "w")) ||
        fwrite(ours, 1, length, file) != length || fclose(file) != 0) {
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_worker_h worker;
    if (ucp_init(&params, NULL, &context) == UCS_OK &&
        ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK && argc > 1) {
        meet(worker, argv[1]);
    }
    char line[4096];
    for (FILE *maps = fopen("/proc/self/maps", "r"); maps && fgets(line, sizeof line, maps);) {
        fputs(line, stdout);
    }
    return EXIT_SUCCESS;
}
