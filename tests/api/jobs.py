"""Jobs for the tests of the worker pool. They are in their own module so that a worker can import them."""

import os
import time


def pid(context):
    return os.getpid()


def wait_for_file(context, started, until):
    started.touch()
    while not until.exists():
        time.sleep(0.01)


def exceed_memory_limit(context):
    return len(bytearray(2 * context.settings.validation_megabytes * 2**20))


def exit_process(context):
    os._exit(1)


def raise_with_secret(context, secret):
    print("noise on standard output")
    raise KeyError(secret)
