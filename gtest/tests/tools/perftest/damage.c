/* Preloaded, it changes one byte of each long copy that the kernel makes from another process. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/uio.h>

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    __typeof__(&process_vm_readv) real;
    *(void **)&real = dlsym(RTLD_NEXT, "process_vm_readv");
    ssize_t copied = real(pid, local, local_count, remote, remote_count, flags);
    for (unsigned long part = 0; copied > 0 && part < local_count; part++) {
        if (local[part].iov_len > 1000) {
            ((char *)local[part].iov_base)[1000] ^= 1;
        }
    }
    return copied;
}
