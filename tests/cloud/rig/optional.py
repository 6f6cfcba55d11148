"""The services that can be added to a running cloud: the address, configuration and set-up of each."""

from pathlib import Path
from typing import NamedTuple

from tests.cloud.rig import config


class OptionalService(NamedTuple):
    """One service. A function of its name starts it, in `optional_apps.py` or `optional_stand_ins.py`."""

    port: int
    kind: str
    """Its type in Keystone's catalog."""
    settings: str
    migrate: str = ""
    """The command that creates its tables."""
    path: str = ""
    needs: tuple[str, ...] = ()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.path}"


GNOCCHI = """
[DEFAULT]
coordination_url = file://{state}/locks
[api]
auth_mode = keystone
[indexer]
url = {database}
[storage]
driver = file
file_basepath = {state}/gnocchi
[metricd]
metric_processing_delay = 3600
"""

AODH = """
[api]
user_alarm_quota = -1
project_alarm_quota = -1
[evaluator]
evaluation_interval = 5
[service_credentials]
interface = public
{login}
"""

BARBICAN = """
[DEFAULT]
host_href = {url}
db_auto_create = true
[simple_crypto_plugin]
kek = YS1rZXktZm9yLXRoZS1sb29wYmFjay1jbG91ZC0wMDA=
"""

DESIGNATE = """
[storage:sqlalchemy]
connection = {database}
[coordination]
backend_url = file://{state}/locks
[service:api]
auth_strategy = keystone
api_base_uri = {url}
default_limit_v2 = 5
[service:producer]
enabled_tasks = increment_serial,delayed_notify
[producer_task:increment_serial]
interval = 2
[producer_task:delayed_notify]
interval = 2
[service:worker]
poll_delay = 0
poll_retry_interval = 1
[heartbeat_emitter]
heartbeat_interval = 3600
"""

SWIFT = """
[DEFAULT]
swift_dir = {home}
devices = {state}/swift
mount_check = false
[pipeline:main]
pipeline = catch_errors gatekeeper cache listing_formats tempurl authtoken keystoneauth versioned_writes proxy
[app:proxy]
use = egg:swift#proxy
account_autocreate = true
node_timeout = 300
conn_timeout = 60
[filter:catch_errors]
use = egg:swift#catch_errors
[filter:gatekeeper]
use = egg:swift#gatekeeper
[filter:cache]
paste.filter_factory = optional_apps:no_filter
[filter:listing_formats]
use = egg:swift#listing_formats
[filter:tempurl]
use = egg:swift#tempurl
[filter:authtoken]
paste.filter_factory = keystonemiddleware.auth_token:filter_factory
delay_auth_decision = true
interface = public
{login}
[filter:keystoneauth]
use = egg:swift#keystoneauth
operator_roles = admin,member
[filter:versioned_writes]
use = egg:swift#versioned_writes
allow_versioned_writes = true
"""

MANILA = """
[DEFAULT]
api_paste_config = {env}/etc/manila/api-paste.ini
enabled_share_backends = dummy
periodic_interval = 3600
report_interval = 600
service_down_time = 86400
[dummy]
share_driver = manila.tests.share.drivers.dummy.DummyDriver
share_backend_name = dummy
driver_handles_share_servers = false
dummy_driver_default_driver_method_delay = 0
dummy_driver_driver_methods_delays =
[coordination]
backend_url = file://{state}/locks
"""

IRONIC = """
[DEFAULT]
enabled_hardware_types = fake-hardware
enabled_boot_interfaces = fake
enabled_deploy_interfaces = fake
enabled_inspect_interfaces = no-inspect
enabled_management_interfaces = fake
enabled_power_interfaces = fake
enabled_network_interfaces = noop
enabled_vendor_interfaces = no-vendor
enabled_bios_interfaces = no-bios
enabled_raid_interfaces = no-raid
[api]
max_limit = 5
[dhcp]
dhcp_provider = none
[conductor]
heartbeat_interval = 600
heartbeat_timeout = 86400
"""

MISTRAL = """
[pecan]
auth_enable = true
[cron_trigger]
enabled = false
[action_heartbeat]
check_interval = 0
[executor]
type = local
[api]
allow_action_execution_deletion = true
"""

ZAQAR = """
[DEFAULT]
auth_strategy = keystone
[drivers]
transport = wsgi
message_store = swift
management_store = sqlalchemy
[drivers:management_store:sqlalchemy]
uri = {database}
[drivers:message_store:swift]
auth_url = {auth_url}
uri = swift://admin:{password}@/admin
[trustee]
auth_type = password
auth_url = {auth_url}
username = admin
password = {password}
user_domain_id = default
[signed_url]
secret_key = loopback-only
"""

HEAT = """
[DEFAULT]
enable_stack_abandon = true
enable_stack_adopt = true
auth_encryption_key = a-key-for-the-loopback-cloud-000
stack_user_domain_name = heat
stack_domain_admin = heat
stack_domain_admin_password = {password}
heat_metadata_server_url = {url}
heat_waitcondition_server_url = {url}/v1/waitcondition
environment_dir = {env}/etc/heat/environment.d
rpc_response_timeout = 600
periodic_interval = 3600
default_log_levels = heat=WARN,oslo.messaging=WARN,stevedore=ERROR,keystonemiddleware=WARN
[clients_heat]
url = {url}/v1/%(tenant_id)s
[clients_keystone]
auth_uri = {auth_url}
[trustee]
auth_type = password
auth_url = {auth_url}
username = admin
password = {password}
user_domain_id = default
[paste_deploy]
api_paste_config = {env}/etc/heat/api-paste.ini
"""

SERVICES = {
    "gnocchi": OptionalService(18780, "metric", GNOCCHI, "gnocchi-upgrade"),
    "aodh": OptionalService(18781, "alarming", AODH, "aodh-dbsync", needs=("gnocchi",)),
    "barbican": OptionalService(18782, "key-manager", BARBICAN),
    "designate": OptionalService(18783, "dns", DESIGNATE, "designate-manage database sync"),
    "swift": OptionalService(18784, "object-store", SWIFT, path="/v1/AUTH_%(project_id)s"),
    "manila": OptionalService(18785, "sharev2", MANILA, "manila-manage db sync", path="/v2"),
    "ironic": OptionalService(18786, "baremetal", IRONIC, "ironic-dbsync create_schema"),
    "mistral": OptionalService(18787, "workflowv2", MISTRAL, "mistral-db-manage upgrade head", path="/v2"),
    "zaqar": OptionalService(18788, "messaging", ZAQAR, "zaqar-sql-db-manage upgrade head", needs=("swift",)),
    "magnum": OptionalService(18789, "container-infra", ""),
    "trove": OptionalService(18790, "database", "", path="/v1.0/%(project_id)s"),
    "zun": OptionalService(18791, "container", ""),
    "heat": OptionalService(18793, "former-orchestration", HEAT, "heat-manage db_sync"),
    "blazar": OptionalService(18792, "reservation", ""),
}


def write(name: str, home: Path, state: Path, env: Path) -> None:
    """Write a service's configuration file into `home`, where the service looks for it by default."""
    service = SERVICES[name]
    text = (service.settings if name == "swift" else config.COMMON + service.settings).format(
        state=state, env=env, home=home, url=service.url, login=config.LOGIN, auth_url=config.AUTH_URL,
        password=config.PASSWORD, database=config.database_url(state, name),
    )  # fmt: skip
    home.mkdir(parents=True, exist_ok=True)
    (home / f"{name}.conf").write_text(text)
