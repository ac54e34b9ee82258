/* Settings that a client describes in tables, and reads from the environment. */
#ifndef RUCX_UCS_CONFIG_PARSER_H
#define RUCX_UCS_CONFIG_PARSER_H

#include <ucs/config/types.h>
#include <ucs/datastruct/list.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/sys/preprocessor.h>
#include <limits.h>

BEGIN_C_DECLS

#define UCS_DEFAULT_ENV_PREFIX "UCX_"
#define UCS_CONFIG_PARSER_ALL "all"

/** What "auto" is stored as, in a `double`. */
#define UCS_CONFIG_DBL_AUTO (-2.0)
#define UCS_CONFIG_DBL_IS_AUTO(value) ((value) == UCS_CONFIG_DBL_AUTO)

#pragma rucx types ucs/config

#pragma rucx symbols ucs_config_

/* The values of `ucs_config_field_t::parser`. */
#define RUCX_CONFIG_TYPE(read, write, clone, release, help, arg) \
    {ucs_config_sscanf_##read, ucs_config_sprintf_##write, ucs_config_clone_##clone, \
     ucs_config_release_##release, ucs_config_help_##help, ucs_config_doc_nop, arg}

#define UCS_CONFIG_TYPE_INT RUCX_CONFIG_TYPE(int, int, int, nop, generic, "an integer")
#define UCS_CONFIG_TYPE_UINT RUCX_CONFIG_TYPE(uint, uint, uint, nop, generic, "unsigned integer")
#define UCS_CONFIG_TYPE_ULONG RUCX_CONFIG_TYPE(ulong, ulong, ulong, nop, generic, "a whole number")
#define UCS_CONFIG_TYPE_ULUNITS \
    RUCX_CONFIG_TYPE(ulunits, ulunits, ulong, nop, generic, "a whole number, inf or auto")
#define UCS_CONFIG_TYPE_DOUBLE RUCX_CONFIG_TYPE(double, double, double, nop, generic, "a number")
#define UCS_CONFIG_TYPE_POS_DOUBLE \
    RUCX_CONFIG_TYPE(pos_double, pos_double, double, nop, generic, "a positive number or auto")
#define UCS_CONFIG_TYPE_HEX RUCX_CONFIG_TYPE(hex, hex, uint, nop, generic, "0x<digits> or auto")
#define UCS_CONFIG_TYPE_BITMASK \
    RUCX_CONFIG_TYPE(bitmask, bitmask, uint, nop, generic, "a count of bits, up to 32")
#define UCS_CONFIG_TYPE_RANGE_SPEC \
    RUCX_CONFIG_TYPE(range_spec, range_spec, range_spec, nop, generic, "<first>-<last>")
#define UCS_CONFIG_TYPE_BOOL RUCX_CONFIG_TYPE(bool, bool, int, nop, generic, "<y|n>")
#define UCS_CONFIG_TYPE_TERNARY \
    RUCX_CONFIG_TYPE(ternary, ternary_auto, int, nop, generic, "<yes|no|try>")
#define UCS_CONFIG_TYPE_TERNARY_AUTO \
    RUCX_CONFIG_TYPE(ternary_auto, ternary_auto, int, nop, generic, "<yes|no|try|auto>")
#define UCS_CONFIG_TYPE_ON_OFF RUCX_CONFIG_TYPE(on_off, on_off_auto, int, nop, generic, "<on|off>")
#define UCS_CONFIG_TYPE_ON_OFF_AUTO \
    RUCX_CONFIG_TYPE(on_off_auto, on_off_auto, int, nop, generic, "<on|off|auto>")
#define UCS_CONFIG_TYPE_SIGNO \
    RUCX_CONFIG_TYPE(signo, signo, int, nop, generic, "a signal's name or number")
#define UCS_CONFIG_TYPE_MEMUNITS \
    RUCX_CONFIG_TYPE(memunits, memunits, ulong, nop, generic, "a size such as 8k, inf or auto")
#define UCS_CONFIG_TYPE_TIME \
    RUCX_CONFIG_TYPE(time, time, double, nop, generic, "a time such as 5ms")
#define UCS_CONFIG_TYPE_TIME_UNITS \
    RUCX_CONFIG_TYPE(time_units, time_units, ulong, nop, generic, "a time such as 5ms, inf or auto")
#define UCS_CONFIG_TYPE_BW \
    RUCX_CONFIG_TYPE(bw, bw, double, nop, generic, "a rate such as 10GBps, or auto")
#define UCS_CONFIG_TYPE_STRING RUCX_CONFIG_TYPE(string, string, string, string, generic, "string")
#define UCS_CONFIG_TYPE_BW_SPEC \
    RUCX_CONFIG_TYPE(bw_spec, bw_spec, bw_spec, bw_spec, generic, "<device>:<rate>")

/** `names` is a null-terminated array of strings. */
#define UCS_CONFIG_TYPE_ENUM(names) RUCX_CONFIG_TYPE(enum, enum, uint, nop, enum, names)
#define UCS_CONFIG_TYPE_UINT_ENUM(names) \
    RUCX_CONFIG_TYPE(uint_enum, uint_enum, uint, nop, uint_enum, names)
#define UCS_CONFIG_TYPE_BITMAP(names) RUCX_CONFIG_TYPE(bitmap, bitmap, ulong, nop, bitmap, names)
#define UCS_CONFIG_TYPE_LOG_COMP \
    RUCX_CONFIG_TYPE(enum, enum, log_comp, nop, enum, ucs_log_level_names)
#define UCS_CONFIG_UINT_ENUM_INDEX(value) (UINT_MAX - (value))

/** Lists. `name` is from `UCS_CONFIG_DEFINE_ARRAY`. */
#define UCS_CONFIG_TYPE_ARRAY(name) \
    RUCX_CONFIG_TYPE(array, array, array, array, array, &ucs_config_array_##name)
#define UCS_CONFIG_TYPE_STRING_ARRAY UCS_CONFIG_TYPE_ARRAY(string)
#define UCS_CONFIG_TYPE_PATH_ARRAY \
    RUCX_CONFIG_TYPE(path_array, path_array, array, array, path_array, &ucs_config_array_string)
#define UCS_CONFIG_TYPE_ALLOW_LIST \
    RUCX_CONFIG_TYPE(allow_list, allow_list, allow_list, allow_list, allow_list, &ucs_config_array_string)
#define UCS_CONFIG_TYPE_ALLOW_LIST_WITH_RANGES \
    RUCX_CONFIG_TYPE(allow_list_with_ranges, allow_list, allow_list, allow_list, \
                     allow_list_with_ranges, &ucs_config_array_string)
#define UCS_CONFIG_DECLARE_ARRAY(name) extern ucs_config_array_t ucs_config_array_##name;
#define UCS_CONFIG_DEFINE_ARRAY(name, element_size, ...) \
    ucs_config_array_t ucs_config_array_##name = {element_size, __VA_ARGS__};

/** A nested table. */
#define UCS_CONFIG_TYPE_TABLE(fields) \
    {ucs_config_sscanf_table, NULL, ucs_config_clone_table, ucs_config_release_table, \
     ucs_config_help_table, ucs_config_doc_nop, fields}

/** `key:value` pairs of one type. Each key is a `ucs_config_key_field_t`, and the last is null. */
#define UCS_CONFIG_TYPE_KEY_VALUE(type, ...) \
    {ucs_config_sscanf_key_value, ucs_config_sprintf_key_value, ucs_config_clone_key_value, \
     ucs_config_release_key_value, ucs_config_help_key_value, ucs_config_doc_key_value, \
     &(const ucs_config_key_value_param_t){type, (const ucs_config_key_field_t[]){__VA_ARGS__}}}

/** The type and the offset of a setting that now only draws a warning. */
#define UCS_CONFIG_TYPE_DEPRECATED UCS_CONFIG_TYPE_STRING
#define UCS_CONFIG_DEPRECATED_FIELD_OFFSET SIZE_MAX

/** Gives a table an entry, whose settings are held in a `type`. */
#define UCS_CONFIG_DECLARE_TABLE(fields, title, prefix, type) \
    static ucs_config_global_list_entry_t fields##_config_entry = { \
        title, prefix, fields, sizeof(type), {NULL, NULL}, 0};
#define UCS_CONFIG_GET_TABLE(fields) (&fields##_config_entry)
#define UCS_CONFIG_ADD_TABLE(fields, head) ucs_list_add_tail(head, &fields##_config_entry.list)
#define UCS_CONFIG_REMOVE_TABLE(fields) ucs_list_del(&fields##_config_entry.list)

/** Keeps an entry on a list for as long as its library is loaded. */
#define UCS_CONFIG_REGISTER_TABLE_ENTRY(entry, head) \
    UCS_STATIC_INIT { ucs_list_add_tail(head, &(entry)->list); } \
    UCS_STATIC_CLEANUP { ucs_list_del(&(entry)->list); }
#define UCS_CONFIG_REGISTER_TABLE(fields, title, prefix, type, head) \
    UCS_CONFIG_DECLARE_TABLE(fields, title, prefix, type) \
    UCS_CONFIG_REGISTER_TABLE_ENTRY(&fields##_config_entry, head)

END_C_DECLS

#endif
