/* Profiling of marked places. */
#ifndef RUCX_UCS_PROFILE_PROFILE_DEFS_H
#define RUCX_UCS_PROFILE_PROFILE_DEFS_H

#include <ucs/config/global_opts.h>

BEGIN_C_DECLS

#pragma rucx types ucs/profile

#pragma rucx symbols ucs_profile_

/** Marks a place. */
#define UCS_PROFILE_CTX_RECORD_ALWAYS(ctx, type, name, param32, param64) \
    { \
        static ucs_profile_loc_id_t rucx_place = UCS_PROFILE_LOC_ID_UNKNOWN; \
        if (__atomic_load_n(&rucx_place, __ATOMIC_RELAXED) != UCS_PROFILE_LOC_ID_DISABLED) \
            ucs_profile_record(ctx, type, name, param32, param64, __FILE__, __LINE__, __func__, \
                               &rucx_place); \
    }

/** Times a statement. */
#define UCS_PROFILE_CTX_CODE_ALWAYS(ctx, name, statement) \
    { \
        UCS_PROFILE_CTX_RECORD_ALWAYS(ctx, UCS_PROFILE_TYPE_SCOPE_BEGIN, "", 0, 0) \
        statement; \
        UCS_PROFILE_CTX_RECORD_ALWAYS(ctx, UCS_PROFILE_TYPE_SCOPE_END, name, 0, 0) \
    }

/** Times a call, and is its result. */
#define UCS_PROFILE_CTX_NAMED_CALL_ALWAYS(ctx, name, function, ...) \
    __extension__({ \
        ucs_typeof(function(__VA_ARGS__)) rucx_result; \
        UCS_PROFILE_CTX_CODE_ALWAYS(ctx, name, rucx_result = function(__VA_ARGS__)) \
        rucx_result; \
    })

/** The heads of functions that are timed. `names` lists their parameters in parentheses. */
#define UCS_PROFILE_CTX_FUNC_ALWAYS(ctx, type, function, names, ...) \
    static inline type function##_untimed(__VA_ARGS__); \
    type function(__VA_ARGS__) \
    { \
        type rucx_result; \
        UCS_PROFILE_CTX_CODE_ALWAYS(ctx, #function, rucx_result = function##_untimed names) \
        return rucx_result; \
    } \
    static inline type function##_untimed(__VA_ARGS__)
#define UCS_PROFILE_CTX_FUNC_VOID_ALWAYS(ctx, function, names, ...) \
    static inline void function##_untimed(__VA_ARGS__); \
    void function(__VA_ARGS__) \
        UCS_PROFILE_CTX_CODE_ALWAYS(ctx, #function, function##_untimed names) \
    static inline void function##_untimed(__VA_ARGS__)

END_C_DECLS

#endif
