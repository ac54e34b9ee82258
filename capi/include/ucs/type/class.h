/* Classes with single inheritance. A class is a struct whose first member, `super`, is its parent. */
#ifndef RUCX_UCS_TYPE_CLASS_H
#define RUCX_UCS_TYPE_CLASS_H

#include <ucs/sys/preprocessor.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef ucs_status_t (*ucs_class_init_func_t)(void *self, ...);

#pragma rucx types ucs/class

#pragma rucx symbols ucs_class_

#pragma rucx symbols void_

#define UCS_CLASS_NAME(type) UCS_PP_TOKENPASTE(type, _class)
#define UCS_CLASS_DECL_NAME(type) UCS_CLASS_NAME(type)
#define UCS_CLASS_NEW_FUNC_NAME(type) UCS_PP_TOKENPASTE(type, _new)
#define UCS_CLASS_DELETE_FUNC_NAME(type) UCS_PP_TOKENPASTE(type, _delete)

/** The heads of a class's constructor and destructor, whose bodies see the object as `self`. */
#define UCS_CLASS_INIT_FUNC(type, ...) \
    ucs_status_t UCS_PP_TOKENPASTE(type, _init)(type *self, ucs_class_t *_myclass UCS_V_UNUSED, \
                                                int *_init_count UCS_V_UNUSED, ##__VA_ARGS__)
#define UCS_CLASS_CLEANUP_FUNC(type) void UCS_PP_TOKENPASTE(type, _cleanup)(type *self)

#define UCS_CLASS_DECLARE(type, ...) \
    UCS_CLASS_INIT_FUNC(type, ##__VA_ARGS__); \
    extern ucs_class_t UCS_CLASS_NAME(type);

#define UCS_CLASS_DEFINE(type, parent) \
    extern ucs_class_t UCS_CLASS_NAME(parent); \
    ucs_class_t UCS_CLASS_NAME(type) = { \
        #type, sizeof(type), &UCS_CLASS_NAME(parent), \
        (ucs_class_init_func_t)(void (*)(void))UCS_PP_TOKENPASTE(type, _init), \
        (ucs_class_cleanup_func_t)UCS_PP_TOKENPASTE(type, _cleanup)};

/** In a constructor: runs the parent's, and returns if that fails. */
#define UCS_CLASS_CALL_SUPER_INIT(parent, ...) \
    { \
        ucs_status_t rucx_inherited = UCS_PP_TOKENPASTE(parent, _init)( \
            &self->super, _myclass->superclass, _init_count, ##__VA_ARGS__); \
        if (rucx_inherited != UCS_OK) return rucx_inherited; \
        *_init_count += _myclass->superclass != &void_class; \
    }

/** Constructs an object in place, and is the status. A failure undoes the parents' work. */
#define UCS_CLASS_INIT(type, object, ...) \
    __extension__({ \
        type *rucx_object = (type *)(object); \
        int rucx_levels = 1; \
        ucs_status_t rucx_made = UCS_PP_TOKENPASTE(type, _init)( \
            rucx_object, &UCS_CLASS_NAME(type), &rucx_levels, ##__VA_ARGS__); \
        ucs_class_call_cleanup_chain(&UCS_CLASS_NAME(type), rucx_object, \
                                     rucx_made == UCS_OK ? 0 : rucx_levels); \
        rucx_made; \
    })

#define UCS_CLASS_CLEANUP_CALL(cls, object) ucs_class_call_cleanup_chain(cls, object, -1)
#define UCS_CLASS_CLEANUP(type, object) { UCS_CLASS_CLEANUP_CALL(&UCS_CLASS_NAME(type), object); }

/** Stores a new object, or null, through `object_p`, and is the status. */
#define UCS_CLASS_NEW(type, object_p, ...) \
    __extension__({ \
        void *rucx_memory = ucs_class_malloc(&UCS_CLASS_NAME(type)); \
        ucs_status_t rucx_status = \
            rucx_memory ? UCS_CLASS_INIT(type, rucx_memory, ##__VA_ARGS__) : UCS_ERR_NO_MEMORY; \
        *(object_p) = (ucs_typeof(*(object_p)))(rucx_status == UCS_OK ? rucx_memory : NULL); \
        if (rucx_status != UCS_OK) ucs_class_free(rucx_memory); \
        rucx_status; \
    })

#define UCS_CLASS_DELETE(type, object) { UCS_CLASS_CLEANUP(type, object) ucs_class_free(object); }

/* Applies `each` to up to eight types, with a name for a parameter of each. */
#define RUCX_EACH(each, ...) \
    RUCX_TENTH(~, ##__VA_ARGS__, RUCX_EACH8, RUCX_EACH7, RUCX_EACH6, RUCX_EACH5, RUCX_EACH4, \
               RUCX_EACH3, RUCX_EACH2, RUCX_EACH1, RUCX_EACH0, ~)(each, ##__VA_ARGS__)
#define RUCX_TENTH(a, b, c, d, e, f, g, h, i, tenth, ...) tenth
#define RUCX_EACH0(each)
#define RUCX_EACH1(each, type) each(type, arg1)
#define RUCX_EACH2(each, type, ...) each(type, arg2) RUCX_EACH1(each, __VA_ARGS__)
#define RUCX_EACH3(each, type, ...) each(type, arg3) RUCX_EACH2(each, __VA_ARGS__)
#define RUCX_EACH4(each, type, ...) each(type, arg4) RUCX_EACH3(each, __VA_ARGS__)
#define RUCX_EACH5(each, type, ...) each(type, arg5) RUCX_EACH4(each, __VA_ARGS__)
#define RUCX_EACH6(each, type, ...) each(type, arg6) RUCX_EACH5(each, __VA_ARGS__)
#define RUCX_EACH7(each, type, ...) each(type, arg7) RUCX_EACH6(each, __VA_ARGS__)
#define RUCX_EACH8(each, type, ...) each(type, arg8) RUCX_EACH7(each, __VA_ARGS__)
#define RUCX_PARAMETER(type, name) type name,
#define RUCX_ARGUMENT(type, name) , name
#define RUCX_CLASS_NEW(...) UCS_CLASS_NEW(__VA_ARGS__)

/** Functions that make and delete an object, which their callers know as a `handle`. */
#define UCS_CLASS_DECLARE_NAMED_NEW_FUNC(name, handle, ...) \
    ucs_status_t name(RUCX_EACH(RUCX_PARAMETER, ##__VA_ARGS__) handle **obj_p)
#define UCS_CLASS_DEFINE_NAMED_NEW_FUNC(name, type, handle, ...) \
    UCS_CLASS_DECLARE_NAMED_NEW_FUNC(name, handle, ##__VA_ARGS__) \
    { \
        return RUCX_CLASS_NEW(type, obj_p RUCX_EACH(RUCX_ARGUMENT, ##__VA_ARGS__)); \
    }
#define UCS_CLASS_DECLARE_NEW_FUNC(type, ...) \
    UCS_CLASS_DECLARE_NAMED_NEW_FUNC(UCS_CLASS_NEW_FUNC_NAME(type), __VA_ARGS__)
#define UCS_CLASS_DEFINE_NEW_FUNC(type, ...) \
    UCS_CLASS_DEFINE_NAMED_NEW_FUNC(UCS_CLASS_NEW_FUNC_NAME(type), type, __VA_ARGS__)

#define UCS_CLASS_DECLARE_NAMED_DELETE_FUNC(name, handle) void name(handle *self)
#define UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(name, type, handle) \
    void name(handle *self) UCS_CLASS_DELETE(type, self)
#define UCS_CLASS_DECLARE_DELETE_FUNC(type, handle) \
    UCS_CLASS_DECLARE_NAMED_DELETE_FUNC(UCS_CLASS_DELETE_FUNC_NAME(type), handle)
#define UCS_CLASS_DEFINE_DELETE_FUNC(type, handle) \
    UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(UCS_CLASS_DELETE_FUNC_NAME(type), type, handle)

END_C_DECLS

#endif
