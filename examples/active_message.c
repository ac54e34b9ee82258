/* Active messages: a handler runs for each one, and fetches large data into a buffer of its choice.
 */
#include "common.h"

enum { FILE_ID = 1, FILE_COUNT = 2 };

struct file {
    char name[16];
    char *data;
    size_t size;
    ucs_status_ptr_t fetch;
};

static struct file files[FILE_COUNT];
static int arrived;

/* The header is the file's name. A handler must not wait, so it only starts a fetch. */
static ucs_status_t on_file(void *arg, const void *header, size_t header_size, void *data,
                            size_t size, const ucp_am_recv_param_t *param)
{
    struct file *file = (struct file *)arg + arrived++;
    snprintf(file->name, sizeof(file->name), "%.*s", (int)header_size, (const char *)header);
    file->data = malloc(size);
    file->size = size;
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        file->fetch = ucp_am_recv_data_nbx(worker, data, file->data, size, &DEFAULTS);
        return UCS_INPROGRESS;
    }
    memcpy(file->data, data, size);
    return UCS_OK;
}

static void send_file(ucp_ep_h ep, const char *name, size_t size)
{
    char *data = memset(malloc(size), name[0], size);
    must(wait_for(ucp_am_send_nbx(ep, FILE_ID, name, strlen(name), data, size, &DEFAULTS)), "send");
    free(data);
}

static void receive_files(void)
{
    while (arrived < FILE_COUNT) {
        ucp_worker_progress(worker);
    }
    for (struct file *file = files; file < files + FILE_COUNT; file++) {
        must(wait_for(file->fetch), "fetch");
        printf("%s: %zu bytes, ending in '%c'\n", file->name, file->size,
               file->data[file->size - 1]);
        free(file->data);
    }
}

int main(void)
{
    struct peer peer = start_pair(UCP_FEATURE_AM);
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                      .id = FILE_ID,
                                      .cb = on_file,
                                      .arg = files};
    must(ucp_worker_set_am_recv_handler(worker, &handler), "ucp_worker_set_am_recv_handler");
    /* A message that comes before its handler would be dropped. */
    meet(&peer);

    if (peer.child == 0) {
        send_file(peer.ep, "small", 100);
        send_file(peer.ep, "large", 4 << 20);
    } else {
        receive_files();
    }
    return finish_pair(&peer);
}
