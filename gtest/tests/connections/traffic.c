#include "hosts.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum { IN_FLIGHT = 8, MAX_DESCRIPTOR = 256, LARGE_MESSAGES = 8, PATIENCE_SECONDS = 60 };

static void trade(size_t size)
{
    struct message receive = receive_start(here, 1, EXACT, size);
    send_finish(send_start(here->ep, 1, size, is_near));
    receive_finish(receive, 1, size, !is_near);
}

void greet(void)
{
    trade(8);
}

void trade_large_messages(void)
{
    for (int i = 0; i < LARGE_MESSAGES; i++) {
        trade(LARGE);
    }
}

void hang_up(void)
{
    node_hang_up(here);
    PROGRESS_UNTIL(count_connections() == 0);
}

static size_t size_of_message(uint64_t seed)
{
    return random_size(&seed, 2 * MIB);
}

void converse(unsigned count, void (*between)(unsigned number))
{
    /* All have one tag, so a message that is lost, doubled or late meets the wrong seed. */
    struct message sends[IN_FLIGHT], receives[IN_FLIGHT];
    for (unsigned number = 0; number < count + IN_FLIGHT; number++) {
        unsigned slot = number % IN_FLIGHT;
        if (number >= IN_FLIGHT) {
            uint64_t seed = 2 * (number - IN_FLIGHT) + !is_near;
            send_finish(sends[slot]);
            receive_finish(receives[slot], 2, size_of_message(seed), seed);
        }
        if (number < count) {
            uint64_t seed = 2 * number + is_near;
            if (between != NULL) {
                between(number);
            }
            receives[slot] = receive_start(here, 2, EXACT, size_of_message(seed ^ 1));
            sends[slot] = send_start(here->ep, 2, size_of_message(seed), seed);
        }
    }
    channel_barrier();
    CHECK(ucp_tag_probe_nb(here->worker, 2, EXACT, false, &(ucp_tag_recv_info_t){0}) == NULL);
}

unsigned flood(double seconds, struct message *stuck)
{
    for (unsigned count = 0;; count++) {
        CHECK(count < 64 * MIB / FLOOD_SIZE);
        *stuck = send_start(here->ep, 0, FLOOD_SIZE, count);
        progress_all();
        NAP_UNTIL(!is_pending(stuck->request), seconds);
        if (is_pending(stuck->request)) {
            return count;
        }
        send_finish(*stuck);
    }
}

void give_flood_count(unsigned count)
{
    far_start(take_flood);
    channel_write(&count, sizeof(count));
}

void take_flood(void)
{
    channel_sleep();
    unsigned *count = channel_read();
    for (unsigned seed = 0; seed < *count; seed++) {
        receive_finish(receive_start(here, 0, EXACT, FLOOD_SIZE), 0, FLOOD_SIZE, seed);
    }
    free(count);
}

void nap(void)
{
    for (int turn = 0; turn < 100; turn++) {
        progress_all();
    }
    usleep(NAP * 1e6);
}

void doze(double seconds)
{
    double end = check_now() + seconds;
    NAP_UNTIL(failure.calls > 0 || check_now() > end, seconds);
}

void expect_failure_within(double seconds)
{
    double start = check_now();
    CHECK_WITHIN(seconds, failure.calls > 0);
    CHECK_ERROR(failure.status);
    printf("reported after %.2f s\n", check_now() - start);
}

void repeat_until(bool (*is_done)(void), void (*more)(void))
{
    for (double start = check_now(); !is_done(); more()) {
        CHECK(check_now() - start < PATIENCE_SECONDS);
    }
}

static uint64_t device_counter(int network, const char *format)
{
    char line[512], name[32];
    snprintf(name, sizeof(name), "near%d:", network);
    unsigned long long count = 0;
    FILE *table = fopen("/proc/net/dev", "r");
    CHECK(table != NULL);
    do {
        CHECK(fgets(line, sizeof(line), table) != NULL);
    } while (strstr(line, name) == NULL);
    CHECK(sscanf(strchr(line, ':') + 1, format, &count) == 1);
    fclose(table);
    return count;
}

uint64_t bytes_in(int network)
{
    return device_counter(network, "%llu");
}

uint64_t bytes_out(int network)
{
    return device_counter(network, "%*u %*u %*u %*u %*u %*u %*u %*u %llu");
}

static bool is_connection(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           info.tcpi_state == TCP_ESTABLISHED;
}

unsigned count_connections(void)
{
    unsigned count = 0;
    for (int fd = 0; fd < MAX_DESCRIPTOR; fd++) {
        count += is_connection(fd);
    }
    return count;
}

unsigned reset_connections(void)
{
    static const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    unsigned count = 0;
    for (int fd = 0; fd < MAX_DESCRIPTOR; fd++) {
        count += is_connection(fd) && connect(fd, &nowhere, sizeof(nowhere)) == 0;
    }
    return count;
}

size_t resident_bytes(void)
{
    size_t pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file != NULL && fscanf(file, "%*u %zu", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}
