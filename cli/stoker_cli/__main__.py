"""Runs the command as `python -m stoker_cli`."""

import sys

from stoker_cli.main import main

if __name__ == "__main__":
    sys.exit(main())
