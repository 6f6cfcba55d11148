"""The API while PostgreSQL or Kafka is down."""

import asyncio
import socket
from dataclasses import replace

from stoker_api import service
from stoker_bus.kafka import KafkaBus
from stoker_cli.local.postgres import Postgres
from stoker_cli.local.processes import free_port
from tests.api.helpers import assert_error, echo_template
from tests.support.stokers import InProcess, in_process
from tests.support.waiting import eventually


def test_requests_get_a_503_until_postgres_is_back(tmp_path_factory):
    postgres = Postgres(tmp_path_factory.mktemp("postgres"), free_port())
    try:
        postgres.start()
        with in_process(postgres.tcp_url(), ("api",)) as stoker:
            stack = stoker.api.create(echo_template())

            postgres.stop()

            for response in (stoker.api.get(stack), stoker.api.delete(stack)):
                assert_error(response, 503, "database")
                assert int(response.headers["Retry-After"]) > 0
            postgres.start()
            eventually(lambda: stoker.api.get(stack).is_success, "the API to recover")
            assert stoker.api.show(stack)["stack_status"] == "CREATE_IN_PROGRESS"
    finally:
        postgres.stop()


async def test_without_kafka_work_is_accepted_and_done_later(settings):
    stoker, stop, ready = InProcess(settings), asyncio.Event(), asyncio.Event()
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        without_kafka = replace(settings, kafka=f"127.0.0.1:{not_listening.getsockname()[1]}")
        async with KafkaBus(without_kafka) as bus, asyncio.TaskGroup() as tasks:
            tasks.create_task(service.run(without_kafka, bus, stop, ready.set))
            await ready.wait()
            stack = await asyncio.to_thread(stoker.api.create, echo_template())
            stop.set()

    stoker.start()
    try:
        stoker.api.wait(stack, "CREATE_COMPLETE")
    finally:
        stoker.api.close()
        stoker.stop()
