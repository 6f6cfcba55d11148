"""The services as separate processes on this machine."""

import http.client
import json
import os
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from stoker_cli.local.files import write_atomically
from stoker_cli.local.processes import ChildProcess, free_port, stop_all
from stoker_runtime.settings import Settings


class ServiceProcess(ChildProcess):
    """Change `settings` or `env` before a start to give this one process something else."""

    def __init__(
        self, kind: str, number: int, folder: Path, settings: Settings, env: Mapping[str, str]
    ) -> None:
        super().__init__(f"{kind}-{number}", folder)
        self.kind = kind
        self.settings = settings
        self.env = dict(env)

    def launch(self) -> None:
        given = self.settings.to_environ()
        inherited = {
            name: value for name, value in os.environ.items() if name.removesuffix("_FILE") not in given
        }
        # -P: a file in the working directory must not stand in for one of our modules.
        self._spawn([sys.executable, "-P", "-m", "stoker_cli", self.kind], inherited | given | self.env)

    @property
    def monitor_address(self) -> str:
        return f"127.0.0.1:{self.settings.monitor_port}"

    def is_ready(self) -> bool:
        """Stricter than `/readyz` alone: the bus must be there too."""
        try:
            with closing(http.client.HTTPConnection(self.monitor_address, timeout=10)) as connection:
                connection.request("GET", "/readyz")
                answer = json.load(connection.getresponse())
        except (OSError, ValueError, http.client.HTTPException):
            return False
        return bool(answer["ready"] and all(answer["checks"].values()))


class Cluster:
    """Processes named `api-1`, `executor-2` and so on, over the database and broker in `settings`."""

    def __init__(self, folder: Path, settings: Settings, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.settings = replace(settings, public_url=settings.base_url)
        self.services: dict[str, ServiceProcess] = {}
        self._env = env or {}

    def add(self, kind: str) -> ServiceProcess:
        """The new service is not started yet. Each API after the first has a port of its own."""
        number = len(self.of_kind(kind)) + 1
        port = free_port() if kind == "api" and number > 1 else self.settings.port
        settings = replace(self.settings, port=port, monitor_host="127.0.0.1", monitor_port=free_port())
        service = self.services[f"{kind}-{number}"] = ServiceProcess(
            kind, number, self.folder, settings, self._env
        )
        return service

    def of_kind(self, kind: str) -> list[ServiceProcess]:
        return [service for service in self.services.values() if service.kind == kind]

    def start(self) -> None:
        """Starts each service that is not running, and waits until all are ready."""
        targets = [
            {"targets": [s.monitor_address], "labels": {"service": s.kind}} for s in self.services.values()
        ]
        write_atomically(self.folder / "prometheus-targets.json", json.dumps(targets, indent=2))
        for service in self.services.values():
            if not service.alive:
                service.launch()
        for service in self.services.values():
            service.wait_ready()

    def stop(self) -> None:
        stop_all(self.services.values())
