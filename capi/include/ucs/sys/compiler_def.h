/* Attributes, and small macros over bits, pointers and types. */
#ifndef RUCX_UCS_SYS_COMPILER_DEF_H
#define RUCX_UCS_SYS_COMPILER_DEF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

#define UCS_F_ALWAYS_INLINE __inline__ __attribute__((__always_inline__))
#define UCS_F_CTOR __attribute__((__constructor__))
#define UCS_F_DTOR __attribute__((__destructor__))
#define UCS_F_MAYBE_UNUSED __attribute__((__unused__))
#define UCS_F_NOINLINE __attribute__((__noinline__))
#define UCS_F_NON_NULL __attribute__((__nonnull__))
#define UCS_F_NORETURN __attribute__((__noreturn__))
#define UCS_F_NO_SANITIZE_ADDRESS __attribute__((__no_sanitize_address__))
#define UCS_F_PRINTF(format, first) __attribute__((__format__(__printf__, format, first)))
#define UCS_F_PURE __attribute__((__pure__))
#define UCS_S_MAY_ALIAS __attribute__((__may_alias__))
#define UCS_S_PACKED __attribute__((__packed__))
#define UCS_V_ALIGNED(bytes) __attribute__((__aligned__(bytes)))
#define UCS_V_UNUSED UCS_F_MAYBE_UNUSED

#define UCS_BIT(index) (1ul << (index))
#define UCS_BIT_GET(word, index) (((word) & UCS_BIT(index)) != 0)
/** The lowest `count` bits, up to all 64. */
#define UCS_MASK(count) ((count) < 64 ? UCS_BIT((count) % 64) - 1 : ~0ul)

#define UCS_PTR_BYTE_OFFSET(pointer, bytes) ((void *)((uintptr_t)(pointer) + (uintptr_t)(bytes)))
#define UCS_PTR_BYTE_DIFF(from, to) ((ptrdiff_t)((uintptr_t)(to) - (uintptr_t)(from)))
/** The address just past one `type` at `pointer`. */
#define UCS_PTR_TYPE_OFFSET(pointer, type) UCS_PTR_BYTE_OFFSET(pointer, sizeof(type))

/** A statement that compiles only if the constant `condition` holds. */
#define UCS_STATIC_ASSERT(condition) { (void)sizeof(char[(condition) ? 1 : -1]); }
#define UCS_EMPTY_STATEMENT {}

#define ucs_typeof(thing) __typeof__(thing)
#define ucs_offsetof(type, member) offsetof(type, member)
#define ucs_field_type(type, member) ucs_typeof(((type *)NULL)->member)
#define ucs_field_sizeof(type, member) sizeof(ucs_field_type(type, member))
#define ucs_static_array_size(array) (sizeof(array) / sizeof(*(array)))
/** The `type` whose `member` is at `pointer`. */
#define ucs_container_of(pointer, type, member) \
    ((type *)UCS_PTR_BYTE_OFFSET(pointer, -offsetof(type, member)))
#define ucs_derived_of(pointer, type) ucs_container_of(pointer, type, super)
#define ucs_carray_for_each(element, array, length) \
    for ((element) = (array); (element) != (array) + (length); (element)++)

#define ucs_likely(condition) __builtin_expect(!!(condition), 1)
#define ucs_unlikely(condition) __builtin_expect(!!(condition), 0)
#define ucs_compiler_fence() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#endif
