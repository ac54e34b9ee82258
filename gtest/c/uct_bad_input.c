/* What the transport API refuses. UCX checks little of this, so the cases need rucx. */
#include "transports.h"

static void send_badly(struct pair *pair)
{
    size_t limit = pair->near->attr.cap.am.max_zcopy;
    uint8_t *data = pattern_new(limit + 1, 0);
    uct_iov_t long_one = iov_of(data, limit), null_one = iov_of(NULL, 1);
    uct_ep_h ep = pair->ep;
    size_t too_long = pair->near->attr.cap.am.max_short - 7;
    CHECK_STATUS(uct_ep_am_short(ep, 0, 0, data, too_long), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(uct_ep_am_zcopy(ep, 0, data, 1, &long_one, 1, 0, NULL), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(uct_ep_am_short(ep, UCT_AM_ID_MAX, 0, NULL, 0), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(uct_ep_am_short_iov(ep, 0, &null_one, 1), UCS_ERR_INVALID_PARAM);
    CHECK_EQ(uct_ep_am_bcopy(ep, 0, NULL, NULL, 0), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(uct_ep_tag_eager_short(ep, 0, data, 1), UCS_ERR_UNSUPPORTED);
    CHECK_EQ(uct_ep_tag_eager_bcopy(ep, 0, 0, pack_iov, &long_one, 0), UCS_ERR_UNSUPPORTED);
    free(data);
}

CASE(a_bad_message_is_not_sent)
{
    only_on_rucx();
    check_expect_log("1 bytes over the interface's limit");
    check_expect_log("id 32 is not below 32");
    check_expect_log("is NULL");
    on_each_transport(UCT_IFACE_FLAG_AM_ZCOPY, send_badly);
}

static void reach_outside(struct pair *pair)
{
    struct target target = target_open(pair, 4096);
    uint64_t ones[2] = {UINT64_MAX, UINT64_MAX}, end = target.address + target.memory.length;
    uct_iov_t parts[] = {iov_of(ones, 8), iov_of(ones, 9)};
    uct_rkey_t key = target.key.rkey;
    uct_ep_h ep = pair->ep;
    CHECK_STATUS(uct_ep_put_short(ep, ones, 8, end - 7, key), UCS_ERR_INVALID_ADDR);
    CHECK_STATUS(uct_ep_put_zcopy(ep, parts, 2, end - 16, key, NULL), UCS_ERR_INVALID_ADDR);
    CHECK_STATUS(uct_ep_get_short(ep, ones, 8, target.address - 1, key), UCS_ERR_INVALID_ADDR);
    CHECK_STATUS(uct_ep_put_short(ep, ones, 8, end - 8, UCT_INVALID_RKEY), UCS_ERR_INVALID_PARAM);
    CHECK_ERROR(uct_ep_atomic64_post(ep, UCT_ATOMIC_OP_ADD, 1, end, key));
    CHECK_OK(uct_ep_put_short(ep, NULL, 0, 0, UCT_INVALID_RKEY));
    for (size_t i = 0; i < target.memory.length; i++) {
        CHECK_EQ(target.bytes[i], 0);
    }
    uct_rkey_bundle_t corrupt;
    target.packed[0] ^= 1;
    CHECK_STATUS(uct_rkey_unpack(pair->component, target.packed, &corrupt), UCS_ERR_INVALID_PARAM);
    target_close(pair, &target);
}

CASE(an_access_outside_the_key_changes_nothing)
{
    only_on_rucx();
    check_expect_log("outside the key's region");
    check_expect_log("rkey is NULL");
    check_expect_log("the packed key is corrupt");
    on_each_transport(UCT_IFACE_FLAG_GET_SHORT, reach_outside);
}

static void name_badly(struct pair *pair)
{
    struct side ghost = *pair->far;
    uct_iface_config_t *config;
    uct_ep_h ep;
    ghost.address[0] ^= 1;
    CHECK(!uct_iface_is_reachable(pair->near->iface, NULL, (void *)ghost.address));
    CHECK(uct_iface_is_reachable(pair->near->iface, NULL, (void *)pair->far->address));
    CHECK(uct_iface_is_reachable(pair->near->iface, (void *)pair->far->device_address, NULL));
    if (connects_to_ep(pair)) {
        CHECK_OK(side_connect(pair->near, &ghost, &ep));
        CHECK_STATUS(uct_ep_am_short(ep, 0, 0, NULL, 0), UCS_ERR_NOT_CONNECTED);
        CHECK_STATUS(uct_ep_connect_to_ep(ep, NULL, (void *)ghost.address), UCS_ERR_INVALID_PARAM);
        uct_ep_destroy(ep);
    } else {
        CHECK_STATUS(side_connect(pair->near, &ghost, &ep), UCS_ERR_INVALID_PARAM);
    }
    CHECK_STATUS(uct_ep_create(&(uct_ep_params_t){0}, &ep), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(uct_md_iface_config_read(pair->md, "pigeon", NULL, NULL, &config),
                 UCS_ERR_NO_DEVICE);
    CHECK_STATUS(uct_iface_query(NULL, &ghost.attr), UCS_ERR_INVALID_PARAM);
}

CASE(a_bad_name_or_address_gets_its_cause)
{
    only_on_rucx();
    check_expect_log("_addr is corrupt");
    check_expect_log("lacks the required field UCT_EP_PARAM_FIELD_IFACE");
    check_expect_log("has no pigeon/*, only: ");
    check_expect_log("iface is NULL");
    on_each_transport(0, name_badly);
}

static void change_settings(struct pair *pair)
{
    struct side first = *pair->near, second = first;
    uct_iface_config_t *config;
    char text[16];
    if (strcmp(pair->resource.tl_name, "tcp") != 0) {
        return;
    }
    CHECK_OK(uct_md_iface_config_read(pair->md, "tcp", NULL, NULL, &config));
    CHECK_STATUS(uct_config_modify(config, "NO_SUCH", "1"), UCS_ERR_NO_ELEM);
    CHECK_OK(uct_config_modify(config, " port_range", "21987"));
    CHECK_STATUS(uct_config_modify(config, "PORT_RANGE", "soon"), UCS_ERR_INVALID_PARAM);
    CHECK_OK(uct_config_get(config, "PORT_RANGE", text, sizeof text));
    CHECK(strcmp(text, "21987") == 0);
    CHECK_OK(side_open_with(pair, &first, config));
    CHECK_STATUS(side_open_with(pair, &second, config), UCS_ERR_BUSY);
    uct_iface_close(first.iface);
    uct_config_release(config);
}

CASE(a_setting_is_checked_and_takes_effect)
{
    only_on_rucx();
    check_expect_log("invalid UCX_TCP_PORT_RANGE=\"soon\"");
    check_expect_log("port 21987");
    unsetenv("RUCX_TEST_DEVICE");
    on_each_transport(UCT_IFACE_FLAG_INTER_NODE, change_settings);
}
