/* Intrusive circular lists. An empty head is linked to itself. */
#ifndef RUCX_UCS_DATASTRUCT_LIST_H
#define RUCX_UCS_DATASTRUCT_LIST_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx types base/list

#define UCS_LIST_INITIALIZER(prev, next) {(prev), (next)}
#define UCS_LIST_HEAD(head) ucs_list_link_t head = {&(head), &(head)}

/** Makes neighbours of two links. */
static inline void rucx_list_join(ucs_list_link_t *left, ucs_list_link_t *right)
{
    left->next = right;
    right->prev = left;
}

static inline void ucs_list_head_init(ucs_list_link_t *head)
{
    rucx_list_join(head, head);
}

/** Puts `link` in place of whatever is between `left` and `right`. */
static inline void
ucs_list_insert_replace(ucs_list_link_t *left, ucs_list_link_t *right, ucs_list_link_t *link)
{
    rucx_list_join(left, link);
    rucx_list_join(link, right);
}

static inline void ucs_list_replace(ucs_list_link_t *old, ucs_list_link_t *link)
{
    ucs_list_insert_replace(old->prev, old->next, link);
}

static inline void ucs_list_insert_after(ucs_list_link_t *left, ucs_list_link_t *link)
{
    ucs_list_insert_replace(left, left->next, link);
}

static inline void ucs_list_insert_before(ucs_list_link_t *right, ucs_list_link_t *link)
{
    ucs_list_insert_after(right->prev, link);
}

#define ucs_list_add_head ucs_list_insert_after
#define ucs_list_add_tail ucs_list_insert_before

static inline void ucs_list_del(ucs_list_link_t *link)
{
    rucx_list_join(link->prev, link->next);
}

/** Unlinks the first member, and returns its link. */
static inline ucs_list_link_t *rucx_list_pop(ucs_list_link_t *head)
{
    ucs_list_link_t *first = head->next;
    ucs_list_del(first);
    return first;
}

static inline int ucs_list_is_first(const ucs_list_link_t *head, const ucs_list_link_t *link)
{
    return head->next == link;
}

static inline int ucs_list_is_last(const ucs_list_link_t *head, const ucs_list_link_t *link)
{
    return head->prev == link;
}

static inline int ucs_list_is_only(const ucs_list_link_t *head, const ucs_list_link_t *link)
{
    return head->next == link && head->prev == link;
}

static inline int ucs_list_is_empty(const ucs_list_link_t *head)
{
    return ucs_list_is_first(head, head);
}

static inline unsigned long ucs_list_length(ucs_list_link_t *head)
{
    unsigned long members = 0;
    const ucs_list_link_t *link = head;
    while ((link = link->next) != head) {
        members++;
    }
    return members;
}

/** Moves the members of `other` to the end of `head`. Initialise `other` before its next use. */
static inline void ucs_list_splice_tail(ucs_list_link_t *head, ucs_list_link_t *other)
{
    if (!ucs_list_is_empty(other)) {
        rucx_list_join(head->prev, other->next);
        rucx_list_join(other->prev, head);
    }
}

/* These give the `type` that holds a link as its `member`. */
#define ucs_list_next(link, type, member) ucs_container_of((link)->next, type, member)
#define ucs_list_prev(link, type, member) ucs_container_of((link)->prev, type, member)
#define ucs_list_head ucs_list_next
#define ucs_list_tail ucs_list_prev
#define ucs_list_extract_head(head, type, member) \
    ucs_container_of(rucx_list_pop(head), type, member)

#define RUCX_LIST_STEP(item, link, member) ((item) = ucs_list_next(link, ucs_typeof(*(item)), member))

#define ucs_list_for_each(item, head, member) \
    for (RUCX_LIST_STEP(item, head, member); &(item)->member != (head); \
         RUCX_LIST_STEP(item, &(item)->member, member))

/** The body may unlink or free `item`, since `following` is read first. */
#define ucs_list_for_each_safe(item, following, head, member) \
    for (RUCX_LIST_STEP(item, head, member); \
         RUCX_LIST_STEP(following, &(item)->member, member), &(item)->member != (head); \
         (item) = (following))

END_C_DECLS

#endif
