// Two workers trade tagged messages under Go's runtime, which moves a goroutine from thread to
// thread, interrupts system calls with signals, and finds nil pointers by their faults.
package main

/*
#cgo pkg-config: ucx
#include <stdlib.h>
#include <ucp/api/ucp.h>

extern void completed(void *request, ucs_status_t status, void *done);
extern void received(void *request, ucs_status_t status, ucp_tag_recv_info_t *info, void *done);

// cgo has neither unions nor macros that take arguments.
static ucp_request_param_t calling(void *callback, int *done)
{
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
        .cb.send = callback,
        .user_data = done};
}

static ucs_status_t status_of(ucs_status_ptr_t request)
{
    return UCS_PTR_IS_ERR(request) ? UCS_PTR_STATUS(request) : UCS_OK;
}
*/
import "C"

import (
	"bytes"
	"log"
	"math/rand"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
)

var sizes = []int{1, 100, 5000, 100_000, 4 << 20}

func must(status C.ucs_status_t) {
	if status != C.UCS_OK {
		log.Panic(C.GoString(C.ucs_status_string(status)))
	}
}

//export completed
func completed(request unsafe.Pointer, status C.ucs_status_t, done unsafe.Pointer) {
	must(status)
	*(*C.int)(done)++
	C.ucp_request_free(request)
}

//export received
func received(request unsafe.Pointer, status C.ucs_status_t, _ *C.ucp_tag_recv_info_t,
	done unsafe.Pointer) {
	completed(request, status, done)
}

type side struct {
	worker  C.ucp_worker_h
	address *C.ucp_address_t
	// How many operations have completed. The library keeps the pointer, so it is not Go's.
	done *C.int
}

func open(context C.ucp_context_h) *side {
	params := C.ucp_worker_params_t{
		field_mask:  C.UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		thread_mode: C.UCS_THREAD_MODE_SERIALIZED,
	}
	s := &side{done: (*C.int)(C.calloc(1, C.sizeof_int))}
	var worker C.ucp_worker_h
	must(C.ucp_worker_create(context, &params, &worker))
	attr := C.ucp_worker_attr_t{field_mask: C.UCP_WORKER_ATTR_FIELD_ADDRESS}
	must(C.ucp_worker_query(worker, &attr))
	s.worker, s.address = worker, attr.address
	return s
}

// await sleeps in the library until this many more operations have completed.
func (s *side) await(operations C.int) {
	for *s.done < operations {
		if C.ucp_worker_progress(s.worker) == 0 && *s.done < operations {
			must(C.ucp_worker_wait(s.worker))
		}
	}
	*s.done = 0
}

func pattern(seed, size int) []byte {
	content := make([]byte, size)
	rand.New(rand.NewSource(int64(seed + size))).Read(content)
	return content
}

func (s *side) trade(own, theirs int, address *C.ucp_address_t) {
	params := C.ucp_ep_params_t{field_mask: C.UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, address: address}
	var ep C.ucp_ep_h
	must(C.ucp_ep_create(s.worker, &params, &ep))
	sending, receiving := C.calling(C.completed, s.done), C.calling(C.received, s.done)
	for _, size := range sizes {
		length, tag := C.size_t(size), C.ucp_tag_t(size)
		from, into := C.CBytes(pattern(own, size)), C.calloc(1, length)
		must(C.status_of(C.ucp_tag_recv_nbx(s.worker, into, length, tag, ^C.ucp_tag_t(0), &receiving)))
		must(C.status_of(C.ucp_tag_send_nbx(ep, from, length, tag, &sending)))
		s.await(2)
		if !bytes.Equal(C.GoBytes(into, C.int(size)), pattern(theirs, size)) {
			log.Panicf("a message of %d bytes differs", size)
		}
		C.free(from)
		C.free(into)
		runtime.GC()
	}
}

// nilStillPanics fails if the library has taken SIGSEGV from the runtime.
func nilStillPanics() {
	defer func() {
		if recover() == nil {
			log.Fatal("a nil pointer did not panic")
		}
	}()
	var nowhere *int
	*nowhere = 1
}

func main() {
	params := C.ucp_params_t{
		field_mask:        C.UCP_PARAM_FIELD_FEATURES | C.UCP_PARAM_FIELD_MT_WORKERS_SHARED,
		features:          C.UCP_FEATURE_TAG | C.UCP_FEATURE_WAKEUP,
		mt_workers_shared: 1,
	}
	var context C.ucp_context_h
	must(C.ucp_init_version(C.UCP_API_MAJOR, C.UCP_API_MINOR, &params, nil, &context))
	sides := [2]*side{open(context), open(context)}

	var running sync.WaitGroup
	var finished atomic.Int32
	for own := range sides {
		running.Add(1)
		go func(own int) {
			defer running.Done()
			sides[own].trade(own, 1-own, sides[1-own].address)
			// The other side may still need an answer from this one.
			for finished.Add(1); finished.Load() < 2; runtime.Gosched() {
				C.ucp_worker_progress(sides[own].worker)
			}
		}(own)
	}
	running.Wait()
	nilStillPanics()

	for _, s := range sides {
		C.ucp_worker_release_address(s.worker, s.address)
		C.ucp_worker_destroy(s.worker)
	}
	C.ucp_cleanup(context)
	// Go's own exit runs no destructor of a C library.
	C.exit(0)
}
