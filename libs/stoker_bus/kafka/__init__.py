"""The Kafka transport."""

from stoker_bus.kafka.transport import KafkaBus

__all__ = ["KafkaBus"]
