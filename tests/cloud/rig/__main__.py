"""The command that starts or stops the test cloud."""

import argparse

from tests.cloud.rig import cloud

parser = argparse.ArgumentParser(prog="python -m tests.cloud.rig", description=cloud.__doc__)
parser.add_argument("verb", choices=["up", "down"])
if parser.parse_args().verb == "up":
    print(f"export OS_CLIENT_CONFIG_FILE={cloud.up()} OS_CLOUD=demo")
else:
    cloud.down()
