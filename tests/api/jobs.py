"""Jobs that misbehave, for a worker to import."""

import os
import time


def pid(context):
    return os.getpid()


def hold(context, started, until):
    started.touch()
    while not until.exists():
        time.sleep(0.01)


def hoard(context):
    return len(bytearray(2 * context.settings.validation_megabytes * 2**20))


def die(context):
    os._exit(1)


def fail(context, secret):
    print("noise on standard output")
    raise KeyError(secret)
