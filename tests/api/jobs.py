"""Jobs that misbehave, for a worker to import."""

import os
import time


def pid(bench):
    return os.getpid()


def hold(bench, started, until):
    started.touch()
    while not until.exists():
        time.sleep(0.01)


def hoard(bench):
    return len(bytearray(2 * bench.settings.validation_megabytes * 2**20))


def die(bench):
    os._exit(1)


def fail(bench, secret):
    print("noise on standard output")
    raise KeyError(secret)
