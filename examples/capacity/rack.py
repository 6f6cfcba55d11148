"""A rack with room for a fixed number of machines. Each machine is a file in the working directory."""

import fcntl
import os
import sys
from pathlib import Path

machine = Path(os.environ["STOKER_CREATE_TOKEN"])
fcntl.flock(os.open(".", os.O_RDONLY), fcntl.LOCK_EX)
if os.environ["STOKER_ACTION"] == "DELETE":
    machine.unlink(missing_ok=True)
elif len(os.listdir()) < int(os.environ["ROOM"]):
    machine.write_text(os.environ["IMAGE"])
else:
    sys.exit(f"the rack is full: it has room for {os.environ['ROOM']}")
