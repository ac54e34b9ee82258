/* Finding a path to another host, with no setting to say which. */
#include "hosts.h"

#include <arpa/inet.h>
#include <signal.h>

#define PLAINLY UCP_ERR_HANDLING_MODE_NONE, UCP_ERR_HANDLING_MODE_NONE

static void send_within_a_second(void)
{
    struct message send = send_start(here->ep, 0, 8, is_near);
    CHECK_WITHIN(1, !is_pending(send.request));
    send_finish(send);
    receive_finish(receive_start(here, 0, EXACT, 8), 0, 8, !is_near);
}

/* Both sides dial at the same moment. */
static void connects_within_a_second(void)
{
    hosts_connect(PLAINLY);
    both_run(send_within_a_second);
    hosts_finish();
}

CASE(past_black_holes)
{
    hosts_start(6);
    for (int network = 1; network <= 5; network++) {
        filter(network, "drop");
    }
    connects_within_a_second();
}

CASE(past_networks_that_only_one_host_has)
{
    hosts_start(0);
    lay_cable(1);
    lay_cable(2);
    near_shell("ip address add 192.0.2.1/24 dev near1; ip address add 10.0.2.1/24 dev near2");
    far_shell("ip address add 198.51.100.2/24 dev far1; ip address add 10.0.2.2/24 dev far2");
    connects_within_a_second();
}

/* The private subnet looks nearer than the routed one, but nothing in it answers. */
CASE(past_a_private_subnet_that_both_hosts_have)
{
    static const char setup[] =
        "ip link add private type veth peer name stub; ip link set private up; ip link set stub up;"
        "ip address add 172.17.0.%d/16 dev private; ip address add 10.0.1.%d/32 dev %s1;"
        "ip route add default dev %s1";
    hosts_start(0);
    lay_cable(1);
    near_shell(setup, 1, 1, "near", "near");
    far_shell(setup, 2, 2, "far", "far");
    connects_within_a_second();
}

static void with_the_same_address_on(const char *device, const char *setup)
{
    static const char address[] = "%s; ip link set stub up; ip address add 172.17.0.1/16 dev %s;"
                                  "ip link set %s up";
    hosts_start(0);
    near_shell(address, setup, device, device);
    far_shell(address, setup, device, device);
    lay_cable(1);
    near_shell("ip address add 10.0.1.1/24 dev near1");
    far_shell("ip address add 10.0.1.2/24 dev far1");
    connects_within_a_second();
}

CASE(with_the_same_address_on_docker0)
{
    with_the_same_address_on("docker0", "ip link add docker0 type bridge;"
                                        "ip link add port type veth peer name stub;"
                                        "ip link set port master docker0 up");
}

CASE(with_the_same_address_on_a_veth)
{
    with_the_same_address_on("twin", "ip link add twin type veth peer name stub");
}

static void with_only_ipv6(const char *prefix)
{
    if (access("/proc/net/if_inet6", F_OK) != 0) {
        check_skip("needs IPv6");
    }
    hosts_start(0);
    /* Both cables have the prefix, but only the second leads to the far host's address. */
    lay_cable(1);
    lay_cable(2);
    near_shell("ip address add %s::11/64 dev near1 nodad; ip address add %s::21/64 dev near2 nodad",
               prefix, prefix);
    far_shell("ip address add %s::22/64 dev far2 nodad", prefix);
}

CASE(with_only_ipv6)
{
    with_only_ipv6("2001:db8");
    near_shell("ip link delete near1");
    connects_within_a_second();
}

CASE(with_only_link_local_ipv6)
{
    with_only_ipv6("fe80");
    connects_within_a_second();
}

static const char *failure_of_a_send_within(double seconds)
{
    hosts_connect(PLAINLY);
    capture_start();
    ucs_status_ptr_t send = ucp_tag_send_nbx(here->ep, "", 1, 0, PLAIN);
    CHECK_WITHIN(seconds, !is_pending(send));
    ucs_status_t status = finish(send);
    const char *log = capture_end();
    CHECK_STATUS(status, UCS_ERR_UNREACHABLE);
    return log;
}

CASE(nothing_answers_in_one_timeout)
{
    setenv("UCX_TCP_CONN_TIMEOUT", "1s", true);
    setenv("UCX_TCP_PORT_RANGE", "7001", true);
    hosts_start(3);
    filter(1, "drop");
    filter(2, REJECT);
    filter(3, "drop");
    const char *log = failure_of_a_send_within(1.9);
    CHECK_CONTAINS(log, "10.0.1.2:7001: no answer");
    CHECK_CONTAINS(log, "10.0.2.2:7001: no connection: Connection refused");
    CHECK_CONTAINS(log, "10.0.3.2:7001: no answer");
}

CASE(only_through_the_devices_that_are_allowed)
{
    hosts_start(2);
    setenv("UCX_NET_DEVICES", "near2", true);
    hosts_connect(PLAINLY);
    both_run(trade_large_messages);
    CHECK(bytes_out(1) + bytes_in(1) < 4 * KIB);
    hosts_finish();
}

CASE(not_through_another_device_when_those_fail)
{
    setenv("UCX_TCP_CONN_TIMEOUT", "500ms", true);
    hosts_start(2);
    filter(2, "drop");
    /* Or the far host would answer there for the address of its other device. */
    far_shell("echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore");
    setenv("UCX_NET_DEVICES", "near2", true);
    CHECK_CONTAINS(failure_of_a_send_within(10), "through near2");
    CHECK(bytes_out(1) == 0);
}

CASE(to_a_peer_that_is_stopped)
{
    setenv("UCX_TCP_CONN_TIMEOUT", "300ms", true);
    check_expect_log("it may be stopped");
    hosts_start(1);
    hosts_connect(PLAINLY);
    far_signal(SIGSTOP);
    struct message send = send_start(here->ep, 0, FLOOD_SIZE, 0);
    doze(1);
    CHECK(is_pending(send.request));
    far_signal(SIGCONT);
    give_flood_count(1);
    send_finish(send);
    far_finish();
    hosts_finish();
}

CASE(after_an_http_request_to_the_port)
{
    static const char request[] = "GET / HTTP/1.1\r\nHost: far\r\n\r\n";
    setenv("UCX_TCP_PORT_RANGE", "7001-7003", true);
    hosts_start(1);
    hosts_connect(PLAINLY);
    struct sockaddr_in port = {AF_INET, htons(7001), {inet_addr("10.0.1.2")}, {0}};
    int stranger = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(stranger, (struct sockaddr *)&port, sizeof(port)) == 0);
    CHECK_EQ(write(stranger, request, strlen(request)), strlen(request));
    CHECK(read(stranger, &(char){0}, 1) <= 0);
    close(stranger);
    both_run(greet);
    PROGRESS_UNTIL(count_connections() == 1);
    hosts_finish();
}

static ucp_listener_h listener;
static ucp_conn_request_h client;

static ucs_sock_addr_t listening_address(void)
{
    static struct sockaddr_in address;
    address = (struct sockaddr_in){AF_INET, htons(4000), {inet_addr("10.0.2.2")}, {0}};
    return (ucs_sock_addr_t){(struct sockaddr *)&address, sizeof(address)};
}

static void on_client(ucp_conn_request_h request, void *arg)
{
    (void)arg;
    client = request;
}

static void start_listening(void)
{
    here = node_open(TAG);
    ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                  UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                    .sockaddr = listening_address(),
                                    .conn_handler = {on_client, NULL}};
    CHECK_OK(ucp_listener_create(here->worker, &params, &listener));
}

static void await_client(void)
{
    PROGRESS_UNTIL(client != NULL);
}

static void accept_client(void)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                              .conn_request = client};
    CHECK_OK(ucp_ep_create(here->worker, &params, &here->ep));
}

CASE(through_the_listeners_network_when_its_answer_is_late)
{
    hosts_start(2);
    far_run(start_listening);
    here = node_open(TAG);
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
                              .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                              .sockaddr = listening_address()};
    CHECK_OK(ucp_ep_create(here->worker, &params, &here->ep));
    far_run(await_client);
    filter(2, "tcp sport 4000 drop");
    far_run(accept_client);
    both_run(greet);

    ucp_transport_entry_t lanes[4];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {lanes, 4, sizeof(lanes[0])}};
    CHECK_OK(ucp_ep_query(here->ep, &attr));
    CHECK_CONTAINS(lanes[0].device_name, "near2");
}
