/* Linear cost models. */
#ifndef RUCX_UCS_DATASTRUCT_LINEAR_FUNC_H
#define RUCX_UCS_DATASTRUCT_LINEAR_FUNC_H

#include <ucs/type/status.h>
#include <math.h>

BEGIN_C_DECLS

#pragma rucx types base/linear_func

#define UCS_LINEAR_FUNC_ZERO ucs_linear_func_make(0.0, 0.0)

static inline ucs_linear_func_t ucs_linear_func_make(double constant, double slope)
{
    ucs_linear_func_t f = {constant, slope};
    return f;
}

static inline double ucs_linear_func_apply(ucs_linear_func_t f, double x)
{
    return f.m * x + f.c;
}

static inline ucs_linear_func_t ucs_linear_func_add(ucs_linear_func_t f, ucs_linear_func_t g)
{
    return ucs_linear_func_make(f.c + g.c, f.m + g.m);
}

static inline ucs_linear_func_t ucs_linear_func_sub(ucs_linear_func_t f, ucs_linear_func_t g)
{
    return ucs_linear_func_make(f.c - g.c, f.m - g.m);
}

static inline ucs_linear_func_t
ucs_linear_func_add3(ucs_linear_func_t f, ucs_linear_func_t g, ucs_linear_func_t h)
{
    return ucs_linear_func_make(f.c + g.c + h.c, f.m + g.m + h.m);
}

static inline void ucs_linear_func_add_inplace(ucs_linear_func_t *f, ucs_linear_func_t g)
{
    *f = ucs_linear_func_add(*f, g);
}

/** Raises `f` by the constant `g(x)`. */
static inline void ucs_linear_func_add_value_at(ucs_linear_func_t *f, ucs_linear_func_t g, double x)
{
    f->c += ucs_linear_func_apply(g, x);
}

/** The function `f(g(x))`. */
static inline ucs_linear_func_t ucs_linear_func_compose(ucs_linear_func_t f, ucs_linear_func_t g)
{
    return ucs_linear_func_make(ucs_linear_func_apply(f, g.c), f.m * g.m);
}

/** Finds the `x` at which `f` and `g` are equal, if there is exactly one. */
static inline ucs_status_t
ucs_linear_func_intersect(ucs_linear_func_t f, ucs_linear_func_t g, double *x)
{
    ucs_linear_func_t gap = ucs_linear_func_sub(f, g);
    if (gap.m == 0 || !__builtin_isfinite(gap.c / gap.m)) {
        return UCS_ERR_INVALID_PARAM;
    }
    *x = -gap.c / gap.m;
    return UCS_OK;
}

static inline int ucs_linear_func_is_zero(ucs_linear_func_t f, double tolerance)
{
    return fabs(f.c) <= tolerance && fabs(f.m) <= tolerance;
}

static inline int
ucs_linear_func_is_equal(ucs_linear_func_t f, ucs_linear_func_t g, double tolerance)
{
    return ucs_linear_func_is_zero(ucs_linear_func_sub(f, g), tolerance);
}

END_C_DECLS

#endif
