"""usage: mpi4py_cases.py TEST_DIR MODULE...

Runs modules of mpi4py's test suite, and prints a line for each case that passes on this rank.
"""

import faulthandler
import os
import sys
import unittest

from mpi4py import MPI

SECONDS_PER_CASE = 60


def report(line):
    """Writes once, so that the lines of different ranks do not mix."""
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


class Result(unittest.TestResult):
    def startTest(self, test):
        super().startTest(test)
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)

    def addSuccess(self, test):
        report(f"passed: {MPI.COMM_WORLD.rank} {test.id()}")


def main(test_dir, *modules):
    # Some modules send nothing, yet each run must show which library carries its messages.
    MPI.COMM_WORLD.Bcast(bytearray(1 << 20))

    sys.path.insert(0, test_dir)
    result = Result()
    unittest.defaultTestLoader.loadTestsFromNames(modules).run(result)
    for test, traceback in result.errors + result.failures:
        report(f"failed: {test.id()}\n{traceback}")
    # A failing status would make the launcher kill the other ranks before they have reported.
    report(f"finished: {'ok' if result.wasSuccessful() else 'with failures'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
