"""Stands in for Neutron's agents: it reports what they would report, and configures no network.

This module runs inside the test cloud's Neutron process.
"""

import threading

AGENT_HOSTS = ("net-1", "net-2")
_ANSWER_SECONDS = 0.3


def install():
    """Replace the calls to agents. Call this before Neutron loads its plug-ins."""
    _bind_every_port()
    _silence_l3_agents()
    _activate_vpns()
    _answer_for_taps()


def register():
    """Register a DHCP agent and an L3 agent on each host. Call this after the plug-ins are loaded."""
    from neutron.scheduler.dhcp_agent_scheduler import WeightScheduler
    from neutron_lib import context
    from neutron_lib.plugins import directory

    directory.get_plugin().network_scheduler = WeightScheduler()  # With no RPC workers, Neutron loads none.
    for host in AGENT_HOSTS:
        for kind, name in (("DHCP agent", "dhcp"), ("L3 agent", "l3")):
            state = {"agent_type": kind, "binary": f"neutron-{name}-agent", "topic": f"{name}_agent"}
            state |= {"host": host, "configurations": {"agent_mode": "legacy"}}
            directory.get_plugin().create_or_update_agent(context.get_admin_context(), state)


def _bind_every_port():
    """Nova boots no server on a port that is not bound."""
    from neutron.tests.unit.plugins.ml2.drivers.mechanism_logger import LoggerMechanismDriver

    def bind(_, port):
        port.set_binding(port.segments_to_bind[0]["id"], "ovs", {}, status="ACTIVE")

    LoggerMechanismDriver.bind_port = bind


def _silence_l3_agents():
    from neutron.api.rpc.agentnotifiers.l3_rpc_agent_api import L3AgentNotifyAPI

    for method in ("_notification", "_notification_host", "_notification_fanout"):
        setattr(L3AgentNotifyAPI, method, lambda *_, **__: None)


def _activate_vpns():
    """Neutron refuses to update a VPN service or a connection until an agent has reported on it."""
    from neutron_vpnaas.tests.unit.dummy_ipsec import DummyIPsecVPNDriver

    def report(driver, context, service_id, *connection_ids):
        active = {"status": "ACTIVE", "updated_pending_status": True}
        status = {"id": service_id, "ipsec_site_connections": dict.fromkeys(connection_ids, active)}
        driver.service_plugin.update_status_by_agent(context.elevated(), [status | active])

    def create_service(driver, context, service):
        super(DummyIPsecVPNDriver, driver).create_vpnservice(context, service)
        report(driver, context, service["id"])

    def create_connection(driver, context, connection):
        report(driver, context, connection["vpnservice_id"], connection["id"])

    DummyIPsecVPNDriver.create_vpnservice = create_service
    DummyIPsecVPNDriver.create_ipsec_site_connection = create_connection


def _answer_for_taps():
    """A tap becomes active, and a deleted one disappears, only when an agent says so."""
    from neutron_lib import context
    from neutron_lib.plugins import directory
    from neutron_taas.services.taas.service_drivers.taas_agent_api import TaasAgentApi

    def answering(kind, status):
        def report(tap):
            (callbacks,) = directory.get_plugin("taas").driver.endpoints
            getattr(callbacks, f"set_{kind}_status")(context.get_admin_context(), tap, status)

        # The answer must come after the request's transaction.
        return lambda _, __, message, ___: threading.Timer(_ANSWER_SECONDS, report, [message[kind]]).start()

    for kind in ("tap_service", "tap_flow"):
        setattr(TaasAgentApi, f"create_{kind}", answering(kind, "ACTIVE"))
        setattr(TaasAgentApi, f"delete_{kind}", answering(kind, "INACTIVE"))
