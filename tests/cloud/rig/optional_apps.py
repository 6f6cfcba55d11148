"""Starts the workers of each optional service, and returns its WSGI application. `service.py` calls this.

`HOME` is the folder of the service's configuration file.
"""

import importlib
import os
import shutil
import sys
import threading
from pathlib import Path
from unittest import mock

import waitress

HOME = Path.home()
PACKAGED_ETC = Path(sys.prefix, "etc")


def application(name):
    return importlib.import_module(f"{name}.wsgi.api").application


def use_threads():
    from oslo_service import backend

    backend.init_backend(backend.BackendType.THREADING)


def gnocchi():
    """Return Gnocchi's application. No metricd runs, so whoever adds measures asks for a refresh."""
    return application("gnocchi")


def aodh():
    from aodh import evaluator, notifier, service
    from aodh.api import app

    conf = service.prepare_service(argv=[], with_gmr=False)
    notifier.AlarmNotifierService(0, conf)
    evaluator.AlarmEvaluationService(0, conf)
    return app.load_app(conf)


def barbican():
    from paste import deploy

    return deploy.loadapp(f"config:{PACKAGED_ETC}/barbican/barbican-api-paste.ini")


def designate():
    """Start Designate with a pool that has no name server, so each change is published at once."""
    use_threads()
    shutil.copy(PACKAGED_ETC / "designate/api-paste.ini", HOME)
    os.environ["OS_DESIGNATE_CONFIG_DIR"] = str(HOME)
    api = application("designate")
    from designate import conf, context, objects, storage
    from designate.central.service import Service as Central
    from designate.producer.service import Service as Producer
    from designate.worker.service import Service as Worker
    from designate.worker.tasks import zone

    zone.SendNotify.__call__ = lambda _: True
    admin, store = context.DesignateContext.get_admin_context(all_tenants=True), storage.get_storage()
    zone.PollForZone.__call__ = lambda task: (
        0 if task.zone.action == "DELETE" else store.get_zone(admin, task.zone.id).serial
    )
    pool = store.get_pool(admin, conf.CONF["service:central"].default_pool_id)
    if not pool.targets:
        address = {"host": "127.0.0.1", "port": 18799}  # Never contacted.
        pool.ns_records = objects.PoolNsRecordList.from_list([{"hostname": "ns.cloud.test.", "priority": 1}])
        pool.nameservers = objects.PoolNameserverList.from_list([address])
        pool.targets = objects.PoolTargetList.from_list(
            [{"type": "fake", "masters": [address], "options": []}]
        )
        store.update_pool(admin, pool)
    for service in (Central, Worker, Producer):
        service().start()
    return api


def no_filter(*_, **__):
    """Return a middleware that does nothing, to stand where Swift expects memcached."""
    return lambda app: app


def swift():
    """Start Swift's account, container and object servers with one replica, and return its proxy."""
    from swift.common import utils
    from swift.common.ring import RingBuilder

    utils.HASH_PATH_SUFFIX = b"loopback"
    from swift.account.server import AccountController
    from swift.common.wsgi import loadapp
    from swift.container.server import ContainerController
    from swift.obj.server import ObjectController

    devices = Path.cwd() / "swift"
    (devices / "disk").mkdir(parents=True, exist_ok=True)
    settings = {"devices": str(devices), "mount_check": "false", "swift_dir": str(HOME)}
    servers = {"account": AccountController, "container": ContainerController, "object": ObjectController}
    for port, (name, controller) in enumerate(servers.items(), 18796):
        ring = RingBuilder(2, 1, 0)
        ring.add_dev({"region": 1, "zone": 1, "ip": "127.0.0.1", "port": port, "device": "disk", "weight": 1})
        ring.rebalance()
        ring.get_ring().save(str(HOME / f"{name}.ring.gz"))
        serve_with_eventlet(controller(settings), port, background=True)
    return loadapp(str(HOME / "swift.conf"), allow_modify_pipeline=False)


def serve_with_eventlet(app, port, background=False):
    """Serve one of Swift's applications, which depend on the details of Swift's own HTTP server."""
    import eventlet.wsgi
    from swift.common.http_protocol import SwiftHttpProtocol

    listener = eventlet.listen(("127.0.0.1", port))
    server = eventlet.spawn(eventlet.wsgi.server, listener, app, protocol=SwiftHttpProtocol, log_output=False)
    if not background:
        server.wait()


def manila():
    use_threads()
    api = application("manila")
    from manila import service
    from oslo_config import cfg

    # The share manager declares some of the API's options again, in other words, which is an error.
    with mock.patch.object(cfg, "_is_opt_registered", lambda options, option: option.dest in options):
        importlib.import_module("manila.share.manager")
    service.Service.create(binary="manila-scheduler", coordination=True).start()
    share = {"host": "cloud@dummy", "service_name": "dummy", "binary": "manila-share"}
    service.Service.create(**share, coordination=True).start()
    return api


def ironic():
    api = application("ironic")
    from ironic.conductor import rpc_service
    from ironic.conductor.base_manager import BaseConductorManager

    BaseConductorManager._collect_periodic_tasks = without_periodic_tasks
    try:
        rpc_service.RPCService("cloud", "ironic.conductor.manager", "ConductorManager").start()
    except SystemExit:
        raise RuntimeError("Ironic's conductor did not start") from None
    return api


def without_periodic_tasks(manager, _):
    from futurist import periodics

    manager._periodic_task_callables = []
    manager._periodic_tasks = periodics.PeriodicWorker([])


def mistral():
    from mistral.wsgi import application as api  # isort: skip
    from mistral.engine import engine_server

    threading.Thread(target=engine_server.get_oslo_service(setup_profiler=False).start).start()
    return api


def zaqar():
    from zaqar.transport.wsgi.app import application as api

    return api


def heat():
    """Start Heat's engine, without its pause of a second after each resource that it starts."""
    use_threads()
    api = application("heat")
    from heat.engine import service, stack
    from heat.rpc.api import ENGINE_TOPIC

    stack.time = mock.Mock(wraps=stack.time, sleep=lambda _: None)
    service.EngineService("cloud", ENGINE_TOPIC).start()
    return api


def serve(name, port):
    """Serve one service on a loopback port."""
    sys.argv[1:] = []
    api = (globals().get(name) or getattr(importlib.import_module("optional_stand_ins"), name))()
    if name == "swift":
        serve_with_eventlet(api, port)
    else:
        waitress.serve(api, host="127.0.0.1", port=port, threads=8)
