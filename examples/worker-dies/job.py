"""Leaves a mark, works for a while, and reports how many marks there are."""

import json
import os
import time
from pathlib import Path

Path(f"started-{os.getpid()}").touch()
time.sleep(float(os.environ["JOB_SECONDS"]))
Path(os.environ["STOKER_OUTPUTS"]).write_text(json.dumps({"starts": len(list(Path().glob("started-*")))}))
