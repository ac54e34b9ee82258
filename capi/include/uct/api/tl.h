/* The data path of the transport API: inline calls through uct_iface_ops_t. */
#ifndef RUCX_UCT_API_TL_H
#define RUCX_UCT_API_TL_H

#include <uct/api/uct_def.h>

BEGIN_C_DECLS

/*
 * A send returns UCS_OK if its buffers are free, UCS_INPROGRESS if `comp` will count it down, and
 * UCS_ERR_NO_RESOURCE if it must be tried again after progress.
 */

/** Drives the interfaces of a worker, and returns how many events it handled. */
UCT_INLINE_API unsigned uct_worker_progress(uct_worker_h worker)
{
    return ucs_callbackq_dispatch(&worker->progress_q);
}

/** Records `status`, unless an error came before it. */
UCT_INLINE_API void uct_completion_update_status(uct_completion_t *comp, ucs_status_t status)
{
    if (comp->status == UCS_OK) {
        comp->status = status;
    }
}

/** What frees `desc`, which is the start of the headroom of data that a handler kept. */
#define uct_recv_desc(desc) (((uct_recv_desc_t **)(desc))[-1])

/** Frees data that a handler kept. */
UCT_INLINE_API void uct_iface_release_desc(void *desc)
{
    uct_recv_desc(desc)->cb(uct_recv_desc(desc), desc);
}

/** Writes a few bytes to remote memory. The buffer is free on return. */
UCT_INLINE_API ucs_status_t
uct_ep_put_short(uct_ep_h ep, const void *buffer, unsigned length, uint64_t remote_addr,
                 uct_rkey_t rkey)
{
    return ep->iface->ops.ep_put_short(ep, buffer, length, remote_addr, rkey);
}

/** Writes what `pack_cb` packs to remote memory. Returns its length, or an error. */
UCT_INLINE_API ssize_t
uct_ep_put_bcopy(uct_ep_h ep, uct_pack_callback_t pack_cb, void *arg, uint64_t remote_addr,
                 uct_rkey_t rkey)
{
    return ep->iface->ops.ep_put_bcopy(ep, pack_cb, arg, remote_addr, rkey);
}

/** Writes registered buffers to remote memory. */
UCT_INLINE_API ucs_status_t
uct_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt, uint64_t remote_addr,
                 uct_rkey_t rkey, uct_completion_t *comp)
{
    return ep->iface->ops.ep_put_zcopy(ep, iov, iovcnt, remote_addr, rkey, comp);
}

/** Reads a few bytes of remote memory, within the call. */
UCT_INLINE_API ucs_status_t
uct_ep_get_short(uct_ep_h ep, void *buffer, unsigned length, uint64_t remote_addr, uct_rkey_t rkey)
{
    return ep->iface->ops.ep_get_short(ep, buffer, length, remote_addr, rkey);
}

/** Reads remote memory, and hands it to `unpack_cb`. */
UCT_INLINE_API ucs_status_t
uct_ep_get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack_cb, void *arg, size_t length,
                 uint64_t remote_addr, uct_rkey_t rkey, uct_completion_t *comp)
{
    return ep->iface->ops.ep_get_bcopy(ep, unpack_cb, arg, length, remote_addr, rkey, comp);
}

/** Reads remote memory into registered buffers. */
UCT_INLINE_API ucs_status_t
uct_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt, uint64_t remote_addr,
                 uct_rkey_t rkey, uct_completion_t *comp)
{
    return ep->iface->ops.ep_get_zcopy(ep, iov, iovcnt, remote_addr, rkey, comp);
}

/** Sends `header` and a few more bytes to the handler `id`. */
UCT_INLINE_API ucs_status_t
uct_ep_am_short(uct_ep_h ep, uint8_t id, uint64_t header, const void *payload, unsigned length)
{
    return ep->iface->ops.ep_am_short(ep, id, header, payload, length);
}

/** Gathers a few bytes, and sends them to the handler `id`. */
UCT_INLINE_API ucs_status_t
uct_ep_am_short_iov(uct_ep_h ep, uint8_t id, const uct_iov_t *iov, size_t iovcnt)
{
    return ep->iface->ops.ep_am_short_iov(ep, id, iov, iovcnt);
}

/** Sends what `pack_cb` packs to the handler `id`. Returns its length, or an error. */
UCT_INLINE_API ssize_t
uct_ep_am_bcopy(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack_cb, void *arg, unsigned flags)
{
    return ep->iface->ops.ep_am_bcopy(ep, id, pack_cb, arg, flags);
}

/** Sends a header and registered buffers to the handler `id`. */
UCT_INLINE_API ucs_status_t
uct_ep_am_zcopy(uct_ep_h ep, uint8_t id, const void *header, unsigned header_length,
                const uct_iov_t *iov, size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_am_zcopy(ep, id, header, header_length, iov, iovcnt, flags, comp);
}

/** Compares and swaps a remote 64-bit word. */
UCT_INLINE_API ucs_status_t
uct_ep_atomic_cswap64(uct_ep_h ep, uint64_t compare, uint64_t swap, uint64_t remote_addr,
                      uct_rkey_t rkey, uint64_t *result, uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic_cswap64(ep, compare, swap, remote_addr, rkey, result, comp);
}

/** Compares and swaps a remote 32-bit word. */
UCT_INLINE_API ucs_status_t
uct_ep_atomic_cswap32(uct_ep_h ep, uint32_t compare, uint32_t swap, uint64_t remote_addr,
                      uct_rkey_t rkey, uint32_t *result, uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic_cswap32(ep, compare, swap, remote_addr, rkey, result, comp);
}

/** Updates a remote 32-bit word. */
UCT_INLINE_API ucs_status_t
uct_ep_atomic32_post(uct_ep_h ep, uct_atomic_op_t opcode, uint32_t value, uint64_t remote_addr,
                     uct_rkey_t rkey)
{
    return ep->iface->ops.ep_atomic32_post(ep, opcode, value, remote_addr, rkey);
}

/** Updates a remote 64-bit word. */
UCT_INLINE_API ucs_status_t
uct_ep_atomic64_post(uct_ep_h ep, uct_atomic_op_t opcode, uint64_t value, uint64_t remote_addr,
                     uct_rkey_t rkey)
{
    return ep->iface->ops.ep_atomic64_post(ep, opcode, value, remote_addr, rkey);
}

/** Updates a remote 32-bit word, and fetches its old value. */
UCT_INLINE_API ucs_status_t
uct_ep_atomic32_fetch(uct_ep_h ep, uct_atomic_op_t opcode, uint32_t value, uint32_t *result,
                      uint64_t remote_addr, uct_rkey_t rkey, uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic32_fetch(ep, opcode, value, result, remote_addr, rkey, comp);
}

/** Updates a remote 64-bit word, and fetches its old value. */
UCT_INLINE_API ucs_status_t
uct_ep_atomic64_fetch(uct_ep_h ep, uct_atomic_op_t opcode, uint64_t value, uint64_t *result,
                      uint64_t remote_addr, uct_rkey_t rkey, uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic64_fetch(ep, opcode, value, result, remote_addr, rkey, comp);
}

/** Sends a few tagged bytes. */
UCT_INLINE_API ucs_status_t
uct_ep_tag_eager_short(uct_ep_h ep, uct_tag_t tag, const void *data, size_t length)
{
    return ep->iface->ops.ep_tag_eager_short(ep, tag, data, length);
}

/** Sends what `pack_cb` packs, with a tag. Returns its length, or an error. */
UCT_INLINE_API ssize_t
uct_ep_tag_eager_bcopy(uct_ep_h ep, uct_tag_t tag, uint64_t imm, uct_pack_callback_t pack_cb,
                       void *arg, unsigned flags)
{
    return ep->iface->ops.ep_tag_eager_bcopy(ep, tag, imm, pack_cb, arg, flags);
}

/** Sends registered buffers with a tag. */
UCT_INLINE_API ucs_status_t
uct_ep_tag_eager_zcopy(uct_ep_h ep, uct_tag_t tag, uint64_t imm, const uct_iov_t *iov,
                       size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_tag_eager_zcopy(ep, tag, imm, iov, iovcnt, flags, comp);
}

/** Offers registered buffers to a matching receive. Returns the operation, or an error. */
UCT_INLINE_API ucs_status_ptr_t
uct_ep_tag_rndv_zcopy(uct_ep_h ep, uct_tag_t tag, const void *header, unsigned header_length,
                      const uct_iov_t *iov, size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_tag_rndv_zcopy(ep, tag, header, header_length, iov, iovcnt, flags,
                                            comp);
}

/** Withdraws such an offer. */
UCT_INLINE_API ucs_status_t
uct_ep_tag_rndv_cancel(uct_ep_h ep, void *op)
{
    return ep->iface->ops.ep_tag_rndv_cancel(ep, op);
}

/** Sends a rendezvous request for software to serve. */
UCT_INLINE_API ucs_status_t
uct_ep_tag_rndv_request(uct_ep_h ep, uct_tag_t tag, const void *header, unsigned header_length,
                        unsigned flags)
{
    return ep->iface->ops.ep_tag_rndv_request(ep, tag, header, header_length, flags);
}

/** Posts a receive for the hardware to match. */
UCT_INLINE_API ucs_status_t
uct_iface_tag_recv_zcopy(uct_iface_h iface, uct_tag_t tag, uct_tag_t tag_mask, const uct_iov_t *iov,
                         size_t iovcnt, uct_tag_context_t *ctx)
{
    return iface->ops.iface_tag_recv_zcopy(iface, tag, tag_mask, iov, iovcnt, ctx);
}

/** Withdraws a posted receive. */
UCT_INLINE_API ucs_status_t
uct_iface_tag_recv_cancel(uct_iface_h iface, uct_tag_context_t *ctx, int force)
{
    return iface->ops.iface_tag_recv_cancel(iface, ctx, force);
}

/** Queues `req` until there is room, or returns `UCS_ERR_BUSY` if there is room now. */
UCT_INLINE_API ucs_status_t
uct_ep_pending_add(uct_ep_h ep, uct_pending_req_t *req, unsigned flags)
{
    return ep->iface->ops.ep_pending_add(ep, req, flags);
}

/** Empties the pending queue, and hands each request to `cb`. */
UCT_INLINE_API void
uct_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb, void *arg)
{
    ep->iface->ops.ep_pending_purge(ep, cb, arg);
}

/** Completes when the earlier operations of an endpoint have. */
UCT_INLINE_API ucs_status_t
uct_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_flush(ep, flags, comp);
}

/** Orders the earlier operations of an endpoint before its later ones. */
UCT_INLINE_API ucs_status_t
uct_ep_fence(uct_ep_h ep, unsigned flags)
{
    return ep->iface->ops.ep_fence(ep, flags);
}

/** Completes when the earlier operations of all endpoints have. */
UCT_INLINE_API ucs_status_t
uct_iface_flush(uct_iface_h iface, unsigned flags, uct_completion_t *comp)
{
    return iface->ops.iface_flush(iface, flags, comp);
}

/** Orders the earlier operations of each endpoint before its later ones. */
UCT_INLINE_API ucs_status_t
uct_iface_fence(uct_iface_h iface, unsigned flags)
{
    return iface->ops.iface_fence(iface, flags);
}

/** Makes `uct_worker_progress` drive this interface. */
UCT_INLINE_API void
uct_iface_progress_enable(uct_iface_h iface, unsigned flags)
{
    iface->ops.iface_progress_enable(iface, flags);
}

/** Stops `uct_worker_progress` from driving this interface. */
UCT_INLINE_API void
uct_iface_progress_disable(uct_iface_h iface, unsigned flags)
{
    iface->ops.iface_progress_disable(iface, flags);
}

/** Drives one interface, and returns how many events it handled. */
UCT_INLINE_API unsigned
uct_iface_progress(uct_iface_h iface)
{
    return iface->ops.iface_progress(iface);
}

END_C_DECLS

#endif
