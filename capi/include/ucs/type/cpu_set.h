/* Sets of CPUs. A CPU that a set has no room for is never in it. */
#ifndef RUCX_UCS_TYPE_CPU_SET_H
#define RUCX_UCS_TYPE_CPU_SET_H

#include <ucs/sys/compiler_def.h>
#include <string.h>

BEGIN_C_DECLS

#pragma rucx types base/cpu_set

/** The word that holds a CPU, and its bit in that word. */
#define UCS_CPUELT(cpu) ((cpu) / UCS_NCPUBITS)
#define UCS_CPUMASK(cpu) UCS_BIT((cpu) % UCS_NCPUBITS)

#define UCS_CPU_ZERO(set) ((void)memset((set)->ucs_bits, 0, sizeof((set)->ucs_bits)))
#define UCS_CPU_SET(cpu, set) rucx_cpu_set_assign(set, cpu, 1)
#define UCS_CPU_CLR(cpu, set) rucx_cpu_set_assign(set, cpu, 0)

static inline void rucx_cpu_set_assign(ucs_cpu_set_t *set, size_t cpu, int is_member)
{
    if (cpu < UCS_CPU_SETSIZE) {
        ucs_cpu_mask_t *word = &set->ucs_bits[UCS_CPUELT(cpu)];
        *word = is_member ? *word | UCS_CPUMASK(cpu) : *word & ~UCS_CPUMASK(cpu);
    }
}

static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t *set)
{
    return 0 <= cpu && cpu < UCS_CPU_SETSIZE && (set->ucs_bits[UCS_CPUELT(cpu)] & UCS_CPUMASK(cpu));
}

/** The lowest CPU of the set, or 0 if it is empty. */
static inline int ucs_cpu_set_find_lcs(const ucs_cpu_set_t *set)
{
    int word = 0;
    while (set->ucs_bits[word] == 0) {
        if (++word == UCS_CPUELT(UCS_CPU_SETSIZE)) {
            return 0;
        }
    }
    return word * UCS_NCPUBITS + __builtin_ctzl(set->ucs_bits[word]);
}

static inline int ucs_cpu_set_is_empty(const ucs_cpu_set_t *set)
{
    return !ucs_cpu_is_set(ucs_cpu_set_find_lcs(set), set);
}

END_C_DECLS

#endif
