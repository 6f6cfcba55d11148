"""Runs one scenario on a cluster. The tests read what it left in Kafka, Prometheus, traces and logs."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.client import template
from tests.support.servers import sql
from tests.support.waiting import eventually

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
SHOP = template(
    {
        "slow": {"type": "OS::Heat::TestResource", "properties": {"action_wait_secs": {"create": 3}}},
        "web": {
            "type": "OS::Heat::AutoScalingGroup",
            "properties": {"min_size": 1, "max_size": 2, "resource": {"type": "OS::Heat::RandomString"}},
        },
        "grow": {
            "type": "OS::Heat::ScalingPolicy",
            "properties": {
                "auto_scaling_group_id": {"get_resource": "web"},
                "adjustment_type": "change_in_capacity",
                "scaling_adjustment": 1,
            },
        },
        "handle": {"type": "OS::Heat::WaitConditionHandle"},
    }
)


class Collector(BaseHTTPRequestHandler):
    """Receives OTLP over HTTP, and appends each (service, span) to `server.spans`."""

    def do_POST(self):
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        for part in request.resource_spans:
            service = next(a.value.string_value for a in part.resource.attributes if a.key == "service.name")
            self.server.spans += [(service, span) for scope in part.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="package")
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="package")
def observed_cluster(make_session_cluster, collector):
    """A cluster whose stack `shop` lost an executor in its create, and was signalled, scaled and deleted.

    `shop` is the stack's path, `history` holds its events, and `trace_id` is the trace of its create.
    """
    cluster = make_session_cluster(
        lease_seconds=3,
        kafka_session_seconds=3,
        otlp_endpoint=f"http://127.0.0.1:{collector.server_port}",
        env={"OTEL_BSP_SCHEDULE_DELAY": "200", "NO_PROXY": "127.0.0.1"},
    )
    api, cluster.trace_id = cluster.api, TRACE_ID
    api.headers["traceparent"] = f"00-{TRACE_ID}-00f067aa0ba902b7-01"
    shop = cluster.shop = api.create(SHOP, "shop")
    del api.headers["traceparent"]
    eventually(
        lambda: sql(cluster.settings.database_url, "SELECT FROM attempts WHERE checkpoint IS NOT NULL")
    )
    cluster["executor-1"].kill()
    cluster.start()
    api.wait(shop)
    api.request_json("POST", f"{shop}/resources/handle/signal", {"data": "up"})
    api.request_json("POST", f"{shop}/resources/grow/signal")
    eventually(lambda: len(api.resources(shop, nested_depth=1)) == len(SHOP["resources"]) + 2)
    api.delete_stack(shop)
    api.wait(shop, "DELETE_COMPLETE")
    cluster.history = api.events(shop, nested_depth=9)
    yield cluster
    cluster.stop()
