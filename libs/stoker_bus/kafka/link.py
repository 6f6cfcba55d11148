"""One unbroken stretch of contact with a Kafka cluster.

Nothing here recovers. When the cluster goes away, or comes back without its data, the link is thrown
away with every client that was made for it, and the transport opens another. So there is one way to
recover, and it is the way in which a service starts.
"""

import asyncio
import ssl
from contextlib import suppress
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code
from aiokafka.partitioner import murmur2

from stoker_bus.messages import EVENTS, REJECTED
from stoker_runtime.settings import Settings, SettingsError

REQUEST_SECONDS = 10
BATCH_BYTES = 512 * 1024
WORK_RETENTION_MS = 24 * 3600 * 1000
"""The reaper resends what matters long before this. Events keep the broker's own retention."""

FAILURES = (KafkaError, OSError, TimeoutError)


class LinkBroken(KafkaError):  # type: ignore[misc]
    """The cluster is not the one that the link was opened to, or has lost a topic."""


def client_options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": [address.strip() for address in settings.kafka.split(",")],
        "client_id": settings.topic_prefix,
        "security_protocol": settings.kafka_protocol,
        "request_timeout_ms": REQUEST_SECONDS * 1000,
    }
    if settings.kafka_protocol.endswith("SSL"):
        options["ssl_context"] = _tls(settings)
    if settings.kafka_protocol.startswith("SASL"):
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password
    return options


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file or None)
    except OSError as error:
        raise SettingsError(f"STOKER_KAFKA_CA_FILE: cannot load {settings.kafka_ca_file}: {error}") from None
    try:
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file or None)
    except OSError as error:
        raise SettingsError(
            f"STOKER_KAFKA_CERT_FILE, STOKER_KAFKA_KEY_FILE: cannot load them: {error}"
        ) from None
    return context


@lru_cache(maxsize=50_000)
def key_hash(root_id: str) -> int:
    """Kafka's own hash of a key, so that other clients agree on a root's partition."""
    return int(murmur2(root_id.encode()) & 0x7FFFFFFF)


class Link:
    def __init__(self, settings: Settings, options: dict[str, Any]) -> None:
        self.settings = settings
        self.options = options
        # No idempotence: repeats are allowed, and a producer id would outlive a cluster's data. Order
        # holds anyway, because aiokafka has one batch in flight for each partition.
        self.producer = AIOKafkaProducer(acks="all", max_batch_size=BATCH_BYTES, **options)
        self.closed = asyncio.Event()
        self._admin = AIOKafkaAdminClient(**options)
        self._partitions: dict[str, int] = {}
        self._creating = asyncio.Lock()
        self._cluster_id: str | None = None

    async def open(self) -> None:
        async with asyncio.timeout(REQUEST_SECONDS):
            await self._admin.start()
            await self.producer.start()
            self._cluster_id = (await self._admin.describe_cluster())["cluster_id"]

    async def close(self) -> None:
        self.closed.set()
        await self._admin.close()
        await stop_client(self.producer)

    def name(self, topic: str) -> str:
        return f"{self.settings.topic_prefix}.{topic}"

    async def partitions(self, topic: str) -> int:
        """The topic's number of partitions, once it exists."""
        if topic not in self._partitions:
            async with asyncio.timeout(REQUEST_SECONDS), self._creating:
                if topic not in self._partitions:
                    self._partitions[topic] = await self._ensure(topic)
        return self._partitions[topic]

    async def check(self) -> None:
        """Raises if the link should be replaced."""
        known = {self.name(topic): count for topic, count in self._partitions.items()}
        async with asyncio.timeout(REQUEST_SECONDS):
            if (await self._admin.describe_cluster())["cluster_id"] != self._cluster_id:
                raise LinkBroken("it is a new cluster")
            found = await self._admin.describe_topics(list(known)) if known else []
        for topic in found:
            if len(topic["partitions"]) != known[topic["topic"]]:
                raise LinkBroken(f"the topic {topic['topic']} was deleted or changed")

    async def _ensure(self, topic: str) -> int:
        """Asks before it creates, since an operator may have made the topics and withheld that right."""
        if self.name(topic) not in await self._admin.list_topics():
            await self._create(topic)
        while True:
            [found] = await self._admin.describe_topics([self.name(topic)])
            if any(partition["leader"] >= 0 for partition in found["partitions"]):
                return len(found["partitions"])
            await asyncio.sleep(0.05)

    async def _create(self, topic: str) -> None:
        wanted = NewTopic(
            self.name(topic),
            num_partitions=1 if topic == REJECTED else self.settings.partitions,
            replication_factor=self.settings.replication_factor or 1,
            topic_configs={} if topic in (EVENTS, REJECTED) else {"retention.ms": str(WORK_RETENTION_MS)},
        )
        # The protocol takes -1 for the broker's default, but NewTopic's constructor does not.
        wanted.replication_factor = self.settings.replication_factor or -1
        for name, code, *detail in (await self._admin.create_topics([wanted])).topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                raise for_code(code)(f"cannot create the topic {name}: {detail}")


async def stop_client(client: Any, seconds: float = 1) -> None:
    """Stops a producer or consumer. With the broker gone, aiokafka would wait long to say goodbye."""
    stopping = asyncio.ensure_future(client.stop())
    _stopping.add(stopping)
    stopping.add_done_callback(_forget)
    await asyncio.wait([stopping], timeout=seconds)


_stopping: set["asyncio.Future[None]"] = set()


def _forget(stopping: "asyncio.Future[None]") -> None:
    _stopping.discard(stopping)
    with suppress(asyncio.CancelledError):
        stopping.exception()
