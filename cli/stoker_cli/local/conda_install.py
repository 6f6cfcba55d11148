"""Installs packages from conda-forge on a machine with no conda.

Usage: `conda_install.py PREFIX DOWNLOADS PACKAGE...`. uv runs this script in a temporary environment with
py-rattler, which is too large to be one of Stoker's dependencies.
"""

import asyncio
import sys
from pathlib import Path


async def main(prefix: str, downloads: str, *packages: str) -> None:
    from rattler import Gateway, VirtualPackage, install, solve  # type: ignore[import-not-found]

    gateway = Gateway(cache_dir=Path(downloads, "index"))
    records = await solve(
        ["conda-forge"], packages, gateway=gateway, virtual_packages=VirtualPackage.detect()
    )
    await install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
