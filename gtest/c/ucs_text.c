/* Strings, logging and profiles. */
#include "check.h"

#include <ucs/algorithm/crc.h>
#include <ucs/algorithm/string_distance.h>
#include <ucs/debug/log_def.h>
#include <ucs/profile/profile_defs.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/string.h>

#define CHECK_TEXT(actual, expected) check_text(__LINE__, actual, expected)

static void check_text(int line, const char *actual, const char *expected)
{
    if (strcmp(actual, expected) != 0) {
        check_fail(__FILE__, line, "got '%s', not '%s'", actual, expected);
    }
}

static const char *names[] = {"aa", "bb", "cc", NULL};

static char shout(char c)
{
    return c == ' ' ? '\0' : c & ~0x20;
}

CASE(a_string_buffer_grows_or_is_cut_short)
{
    ucs_string_buffer_t grown = UCS_STRING_BUFFER_INITIALIZER;
    CHECK_TEXT(ucs_string_buffer_cstr(&grown), "");
    ucs_string_buffer_appendf(&grown, "%d %s,%.1f,", 1, "two", 3.0);
    ucs_string_buffer_append_flags(&grown, 5, names);
    ucs_string_buffer_appendc(&grown, ' ', 5000);
    CHECK_EQ(ucs_string_buffer_length(&grown), 5015);
    ucs_string_buffer_rtrim(&grown, NULL);
    CHECK_TEXT(ucs_string_buffer_cstr(&grown), "1 two,3.0,aa|cc");
    ucs_string_buffer_rbrk(&grown, ",");

    char memory[8], *token;
    UCS_STRING_BUFFER_STATIC(fixed, memory);
    ucs_string_buffer_for_each_token(token, &grown, ", ") {
        ucs_string_buffer_appendf(&fixed, "<%s>", token);
    }
    CHECK_TEXT(memory, "<1><two");
    ucs_string_buffer_reset(&grown);
    ucs_string_buffer_appendf(&grown, "a b");
    ucs_string_buffer_translate(&grown, shout);
    token = ucs_string_buffer_extract_mem(&grown);
    CHECK_TEXT(token, "AB");
    free(token);
}

CASE(sizes_and_bytes_as_text)
{
    char text[32];
    size_t size;
    CHECK_OK(ucs_str_to_memunits("4mb", &size));
    CHECK_TEXT(ucs_memunits_to_str(size, text, sizeof(text)), "4M");
    CHECK_STATUS(ucs_str_to_memunits("much", &size), UCS_ERR_INVALID_PARAM);
    CHECK_TEXT(ucs_memunits_range_str(1024, UCS_MEMUNITS_INF, text, sizeof(text)), "1K..inf");
    CHECK_TEXT(ucs_str_dump_hex("abcdefg", 7, text, sizeof(text), SIZE_MAX), "61626364:656667");
    CHECK_TEXT(ucs_flags_str(text, sizeof(text), 6, names), "bb,cc");
    CHECK_EQ(ucs_crc16_string("123456789"), 0x906e);
    CHECK_EQ(ucs_crc32(ucs_crc32(0, "1234", 4), "56789", 5), 0xcbf43926);
}

CASE(copies_and_cuts_stay_in_bounds)
{
    char text[] = "########", words[] = " a:b:c ", *first, *second;
    CHECK_TEXT(ucs_strncpy_safe(text, "abcdef", 4), "abc");
    ucs_snprintf_zero(text, 6, "%d", 7);
    CHECK(memcmp(text, "7\0\0\0\0\0##", 8) == 0);
    CHECK_TEXT(ucs_string_split(ucs_strtrim(words), ":", 2, &first, &second), "c");
    CHECK_TEXT(first, "a");
    CHECK_TEXT(second, "b");
    CHECK_EQ(ucs_string_find_in_list("BB", names, 0), 1);
    CHECK_EQ(ucs_string_find_in_list("BB", names, 1), -1);
    CHECK_EQ(ucs_string_distance("kitten", "sitting"), 3);
}

CASE(socket_addresses_as_text)
{
    struct sockaddr_storage storage;
    struct sockaddr *address = (struct sockaddr *)&storage;
    char text[UCS_SOCKADDR_STRING_LEN];
    uint16_t port;
    CHECK_OK(ucs_sock_ipportstr_to_sockaddr("[::1]:80", 9, &storage));
    CHECK_OK(ucs_sockaddr_get_port(address, &port));
    CHECK(port == 80 && ucs_sockaddr_is_inaddr_loopback(address));
    CHECK_OK(ucs_sockaddr_get_ipstr(address, text, sizeof(text)));
    CHECK_TEXT(text, "::1");
    CHECK_OK(ucs_sock_ipstr_to_sockaddr("127.0.0.1", &storage));
    CHECK_OK(ucs_sockaddr_set_port(address, 258));
    CHECK_TEXT(ucs_sockaddr_str(address, text, sizeof(text)), "127.0.0.1:258");
    check_expect_log("1.2.3");
    CHECK_STATUS(ucs_sock_ipstr_to_sockaddr("1.2.3", &storage), UCS_ERR_INVALID_ADDR);
}

static char heard[256];

static ucs_log_func_rc_t hear(const char *file UNUSED, unsigned line UNUSED,
                              const char *function UNUSED, ucs_log_level_t level,
                              const ucs_log_component_config_t *component, const char *format,
                              va_list arguments)
{
    int length = sprintf(heard, "%s %s ", component->name, ucs_log_level_names[level]);
    vsnprintf(heard + length, sizeof(heard) - length, format, arguments);
    return UCS_LOG_FUNC_RC_STOP;
}

CASE(a_log_handler_hears_the_levels_in_force)
{
    struct sockaddr_storage address;
    ucs_log_push_handler(hear);
    ucs_warn("%d %s %.1f", 1, "%s", 2.5);
    ucs_info("unheard");
    CHECK_TEXT(heard, "UCX WARN 1 %s 2.5");
    CHECK_OK(ucs_global_opts_set_value("LOG_LEVEL", "info"));
    CHECK_EQ(ucs_global_opts.log_component.log_level, UCS_LOG_LEVEL_INFO);
    ucs_info("heard");
    CHECK_TEXT(heard, "UCX INFO heard");
    CHECK_ERROR(ucs_sock_ipstr_to_sockaddr("nonsense", &address));
    CHECK_CONTAINS(heard, "nonsense");
    ucs_log_pop_handler();
    CHECK_EQ(ucs_log_num_handlers(), 1);
}

CASE(a_profile_is_saved_with_its_places)
{
    char path[64], saved[64 * 1024];
    FILE *file = tmpfile();
    ucs_profile_context_t *profile;
    sprintf(path, "/proc/self/fd/%d", fileno(file));
    CHECK_OK(ucs_profile_init(UCS_BIT(UCS_PROFILE_MODE_ACCUM) | UCS_BIT(UCS_PROFILE_MODE_LOG), path,
                              1024, &profile));
    for (int i = 0; i < 10000; i++) {
        UCS_PROFILE_CTX_CODE_ALWAYS(profile, "a marked place", getppid());
    }
    ucs_profile_cleanup(profile);
    size_t size = fread(saved, 1, sizeof(saved), file);
    const uint64_t count = 10000;
    CHECK(size < sizeof(saved) && memmem(saved, size, "a marked place", 15));
    CHECK(memmem(saved, size, &count, sizeof(count)));
    fclose(file);
}
