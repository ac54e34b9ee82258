"""Two processes read and write each other's host memory through NIXL's UCX backend."""

import multiprocessing
import time

import numpy as np

SIZES = [8, 5000, 4 << 20]


def payload(size, seed):
    return np.random.default_rng(seed).integers(0, 256, size, dtype=np.uint8)


def wait_until(condition):
    while not condition():
        time.sleep(0.001)


class Side:
    """An agent with one registered buffer, which knows the buffer at the other end of the pipe."""

    def __init__(self, name, pipe):
        from nixl_cu12 import nixl_agent

        self.agent = nixl_agent(name)
        self.buffer = np.zeros(max(SIZES), dtype=np.uint8)
        region = (self.buffer.ctypes.data, self.buffer.size, 0, "")
        self.registration = self.agent.register_memory([region], "DRAM")
        pipe.send((self.agent.get_agent_metadata(), self.buffer.ctypes.data))
        metadata, self.remote_address = pipe.recv()
        self.peer = self.agent.add_remote_agent(metadata).decode()

    def transfer(self, operation, size):
        local, remote = (
            self.agent.get_xfer_descs([(address, size, 0)], "DRAM")
            for address in (self.buffer.ctypes.data, self.remote_address)
        )
        handle = self.agent.initialize_xfer(operation, local, remote, self.peer, b"done")
        assert self.agent.transfer(handle) != "ERR"
        wait_until(lambda: self.agent.check_xfer_state(handle) != "PROC")
        assert self.agent.check_xfer_state(handle) == "DONE"
        handle.release()

    def await_transfer(self):
        wait_until(lambda: self.agent.check_remote_xfer_done(self.peer, b"done"))

    def close(self, pipe):
        self.agent.remove_remote_agent(self.peer)
        pipe.send("disconnected")
        pipe.recv()
        self.agent.deregister_memory(self.registration)


def initiator(pipe):
    side = Side("initiator", pipe)
    for size in SIZES:
        side.buffer[:size] = payload(size, 1)
        side.transfer("WRITE", size)
        pipe.recv()
        side.transfer("READ", size)
        assert np.array_equal(side.buffer[:size], payload(size, 2))
        pipe.recv()
    side.close(pipe)


def target(pipe):
    side = Side("target", pipe)
    for size in SIZES:
        side.await_transfer()
        assert np.array_equal(side.buffer[:size], payload(size, 1))
        side.buffer[:size] = payload(size, 2)
        pipe.send("refilled")
        side.await_transfer()
        pipe.send("notified")
    side.close(pipe)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=target, args=[theirs], daemon=True)
    child.start()
    theirs.close()
    initiator(ours)
    child.join()
    assert child.exitcode == 0
