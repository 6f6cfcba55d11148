"""A private Apache Kafka: one node, in KRaft mode, on loopback."""

import base64
import os
import re
import shutil
import ssl
import subprocess
import uuid
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from stoker_cli.local.downloads import cache_folder, cached_download, from_conda_forge, run_tool
from stoker_cli.local.files import write_atomically
from stoker_cli.local.processes import ChildProcess, free_port

KAFKA_VERSION = "4.2.0"
OLDEST_JAVA = 17

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stoker</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
# The broker shares a few cores with all else, and the quick compiler alone takes far less of them.
# It compiles early, because a local broker would else serve its first thousand messages interpreted.
_JVM = (
    *("-Xms256m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
    *("-XX:TieredStopAtLevel=1", "-XX:CompileThresholdScaling=0.05"),
)
_CONFIG = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "4",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "group.coordinator.append.linger.ms": "0",
    "log.cleaner.dedupe.buffer.size": "8388608",
    "log.index.size.max.bytes": "1048576",
    "controlled.shutdown.enable": "false",
    # After a crash, the broker waits for its old registration to expire.
    "broker.heartbeat.interval.ms": "1000",
    "broker.session.timeout.ms": "6000",
    "log.dirs": "data",
}


def system_java() -> Path | None:
    home = os.environ.get("JAVA_HOME")
    for java in filter(None, (home and shutil.which("java", path=f"{home}/bin"), shutil.which("java"))):
        said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        if (match := re.search(r'version "(\d+)', said)) and int(match[1]) >= OLDEST_JAVA:
            return Path(java).resolve()
    return None


def find_java() -> Path:
    if java := system_java():
        return java
    otherwise = f"install Java {OLDEST_JAVA} or later (on Debian: apt install default-jre-headless)"
    return (from_conda_forge("openjdk-21", ["openjdk=21"], otherwise) / "bin" / "java").resolve()


def find_jars(java: Path) -> Path:
    def fetch(folder: Path) -> None:
        otherwise = "install Maven (on Debian: apt install maven)"
        maven = shutil.which("mvn") or from_conda_forge("maven", ["maven"], otherwise) / "bin" / "mvn"
        write_atomically(folder / "pom.xml", _POM)
        goal = ["dependency:copy-dependencies", "-DoutputDirectory=jars"]
        env = {"JAVA_HOME": str(java.parent.parent)}
        if java.is_relative_to(cache_folder().resolve()) and (trust := _system_trust(folder)):
            env["MAVEN_OPTS"] = f"{trust} {os.environ.get('MAVEN_OPTS', '')}"
        run_tool([maven, "--batch-mode", *goal], env, cwd=folder)

    return cached_download(f"kafka-{KAFKA_VERSION}", fetch) / "jars"


def _system_trust(folder: Path) -> str:
    """Options that make a fetched Java trust the machine's authorities, such as that of a company's proxy."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

    if not (authorities := ssl.create_default_context().get_ca_certs(binary_form=True)):
        return ""
    with warnings.catch_warnings(action="ignore"):  # Some old roots bend the standard.
        entries = [pkcs12.PKCS12Certificate(x509.load_der_x509_certificate(der), None) for der in authorities]
        (folder / "trust.p12").write_bytes(
            pkcs12.serialize_java_truststore(entries, BestAvailableEncryption(b"public"))
        )
    return "-Djavax.net.ssl.trustStore=trust.p12 -Djavax.net.ssl.trustStorePassword=public"


class Kafka(ChildProcess):
    """Keeps its data in `folder/kafka`. `config` overrides the broker's properties."""

    def __init__(
        self, folder: Path, port: int | None = None, config: Mapping[str, str] | None = None
    ) -> None:
        super().__init__("kafka-1", folder)
        self.home = folder / "kafka"
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        controller = f"127.0.0.1:{free_port()}"
        self.config = _CONFIG | {
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            **(config or {}),
        }
        self.format_options: list[str] = []
        """More arguments for Kafka's storage tool, such as the first SCRAM user."""

    def launch(self) -> None:
        java = find_java()
        command = [
            str(java),
            *_JVM,
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-cp",
            f"{find_jars(java)}/*",
        ]
        properties = "".join(f"{name}={value}\n" for name, value in self.config.items())
        write_atomically(self.home / "server.properties", properties)
        if not (self.home / "formatted").exists():
            self.erase()
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            options = [f"--cluster-id={cluster_id}", "--config=server.properties", *self.format_options]
            run_tool([*command, "kafka.tools.StorageTool", "format", *options], cwd=self.home)
            (self.home / "formatted").touch()
        self._spawn([*command, "kafka.Kafka", "server.properties"], cwd=self.home)
        self._log_start = self.log.stat().st_size

    def is_ready(self) -> bool:
        """Its port opens earlier than it serves, and a request would need the listener's credentials."""
        with suppress(OSError), self.log.open("rb") as log:
            log.seek(self._log_start)
            return b"Kafka Server started" in log.read()
        return False

    def erase(self) -> None:
        """Removes all data of a stopped broker; its next start is as a new cluster."""
        (self.home / "formatted").unlink(missing_ok=True)
        shutil.rmtree(self.home / "data", ignore_errors=True)
