"""The command line that runs `stoker` in a new process."""

import sys

# -P keeps the working directory off the module path, so a file there cannot replace one of Stoker's modules.
STOKER_ARGV = (sys.executable, "-P", "-m", "stoker_cli")
