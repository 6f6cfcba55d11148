"""Tests the health, readiness and metrics routes."""

import asyncio

import httpx
import pytest

from stoker_cli.local.processes import free_port
from stoker_runtime import monitor
from stoker_runtime.settings import Settings, SettingsError
from tests.support.waiting import eventually


async def ready():
    return monitor.Readiness(True, {})


async def test_a_service_whose_loop_is_stuck_is_neither_alive_nor_ready(monkeypatch):
    settings = Settings(monitor_port=free_port())
    with httpx.Client(
        base_url=f"http://127.0.0.1:{settings.monitor_port}", trust_env=False, timeout=60
    ) as http:
        async with monitor.monitored(settings, ready):
            assert (await asyncio.to_thread(http.get, "/healthz")).status_code == 200
            monkeypatch.setattr(monitor, "STUCK_SECONDS", 0.05)
            monkeypatch.setattr(monitor, "READINESS_SECONDS", 0.05)

            # These calls block the loop, as a runaway plug-in would.
            eventually(lambda: http.get("/healthz").status_code == 503)
            assert http.get("/readyz").status_code == 503
            assert "stoker_event_loop_lag_seconds" in http.get("/metrics").text


async def test_a_port_in_use_is_reported_with_its_setting():
    settings = Settings(monitor_port=free_port())
    async with monitor.monitored(settings, ready):
        with pytest.raises(SettingsError, match="STOKER_MONITOR_PORT: cannot listen"):
            await monitor.monitored(settings, ready).__aenter__()
