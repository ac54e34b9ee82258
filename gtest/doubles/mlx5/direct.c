/* libmlx5: the queues of DC, and where each queue is. */
#include "model.h"

bool mlx5dv_is_supported(struct ibv_device *device)
{
    return strncmp(device->name, "mlx5", 4) == 0;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
                                struct mlx5dv_qp_init_attr *own)
{
    REQUIRE(attr->comp_mask == IBV_QP_INIT_ATTR_PD && attr->pd->context == context);
    REQUIRE(own->comp_mask == (attr->qp_type == IBV_QPT_DRIVER ? MLX5DV_QP_INIT_ATTR_MASK_DC : 0));
    struct ibv_qp_init_attr *usual = (void *)attr;
    if (attr->qp_type != IBV_QPT_DRIVER) {
        return ibv_create_qp(attr->pd, usual);
    }
    if (is_fault("no-dc")) {
        return errno = EOPNOTSUPP, NULL;
    }
    struct ibv_qp *qp =
        create_qp(attr->pd, usual, own->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT ? DCT : DCI);
    if (qp) {
        ((struct local_qp *)qp)->shared->key = own->dc_init_attr.dct_access_key;
    }
    return qp;
}

int mlx5dv_init_obj(struct mlx5dv_obj *object, uint64_t type)
{
    if (type == MLX5DV_OBJ_QP) {
        struct local_qp *qp = (void *)object->qp.in;
        struct mlx5dv_qp *out = object->qp.out;
        struct rq rq = qp->receives.shared ? *qp->receives.shared : (struct rq){0};
        REQUIRE(out->comp_mask == 0 && qp->doorbell);
        qp->is_direct = true;
        out->dbrec = qp->records;
        out->sq.buf = qp->blocks, out->sq.wqe_cnt = qp->block_count, out->sq.stride = BLOCK;
        out->rq.buf = rq.entries, out->rq.wqe_cnt = rq.count, out->rq.stride = rq.stride;
        out->bf.reg = qp->doorbell, out->bf.size = BUFFER;
    } else if (type == MLX5DV_OBJ_CQ) {
        struct local_cq *cq = (void *)object->cq.in;
        cq->is_direct = true;
        *object->cq.out = (struct mlx5dv_cq){cq->shared->entries,
                                             cq->records,
                                             cq->shared->count,
                                             sizeof(struct mlx5_cqe64),
                                             cq->registers,
                                             cq->cq.handle,
                                             0};
    } else if (type == MLX5DV_OBJ_SRQ) {
        struct receives *receives = &((struct local_srq *)object->srq.in)->receives;
        struct mlx5dv_srq *out = object->srq.out;
        REQUIRE(out->comp_mask == 0);
        out->buf = receives->shared->entries, out->dbrec = receives->shared->record;
        out->stride = receives->shared->stride, out->head = receives->head,
        out->tail = receives->tail;
    } else {
        REQUIRE(type == MLX5DV_OBJ_AH);
        object->ah.out->av = &((struct local_ah *)object->ah.in)->vector;
    }
    return 0;
}
