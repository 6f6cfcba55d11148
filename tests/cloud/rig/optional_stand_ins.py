"""Stand-ins for the services that need guests or hosts of their own: Magnum, Trove, Zun and Blazar.

Each checks a request with the validators of the installed service, and keeps objects in memory. Paths,
statuses and fields follow the service's source. Work that the service does later ends after one more read.
"""

import copy
import time
import uuid
from collections import defaultdict

import flask
import jsonschema
from flask import request
from werkzeug.exceptions import HTTPException


class Objects(dict):
    """The objects of one collection, by id."""

    def __init__(self):
        super().__init__()
        self._later = defaultdict(list)

    def __missing__(self, id):
        flask.abort(404)

    def later(self, id, *steps):
        """Apply one step after each of the next reads. A step is fields to set, or None to delete."""
        self._later[id] = list(steps)

    def read(self, id):
        shown = copy.deepcopy(self.get(id))
        if steps := self._later[id]:
            if (step := steps.pop(0)) is None:
                del self[id]
            else:
                self[id] = self.get(id, {}) | step
        return shown or flask.abort(404)


def application():
    """Return an application that answers 400 if a validator raises."""
    app = flask.Flask(__name__)
    app.register_error_handler(
        Exception,
        lambda error: ({"message": repr(error)}, error.code if isinstance(error, HTTPException) else 400),
    )
    return app


def magnum():
    from magnum.api import validation
    from magnum.api.controllers.v1 import cluster, cluster_template
    from wsme.rest.json import fromjson
    from wsme.types import register_type

    app, templates, clusters = application(), Objects(), Objects()

    def checked(kind, values):
        fromjson(register_type(kind), values)
        return values

    def changes(patch_type):
        return {checked(patch_type, step)["path"][1:]: step.get("value") for step in request.json}

    def new(kind):
        return checked(kind, request.json) | {"uuid": str(uuid.uuid4()), "updated_at": None}

    @app.route("/v1/clustertemplates", methods=["GET", "POST"])
    def all_templates():
        if request.method == "GET":
            return {"clustertemplates": list(templates.values())}
        made = new(cluster_template.ClusterTemplate)
        return templates.setdefault(made["uuid"], made), 201

    @app.route("/v1/clustertemplates/<id>", methods=["GET", "PATCH", "DELETE"])
    def one_template(id):
        if request.method == "PATCH":
            templates[id].update(changes(cluster_template.ClusterTemplatePatchType))
        return templates.pop(templates[id]["uuid"]) if request.method == "DELETE" else templates[id]

    @app.route("/v1/clusters", methods=["GET", "POST"])
    def all_clusters():
        if request.method == "GET":
            return {"clusters": list(clusters.values())}
        made = new(cluster.Cluster) | {"status": "CREATE_IN_PROGRESS"}
        made["labels"] = templates[made["cluster_template_id"]].get("labels", {}) | made["labels"]
        clusters[made["uuid"]] = made
        clusters.later(made["uuid"], {"status": "CREATE_COMPLETE"})
        return {"uuid": made["uuid"]}, 202

    @app.route("/v1/clusters/<id>", methods=["GET", "PATCH", "DELETE"])
    def one_cluster(id):
        if request.method == "GET":
            return clusters.read(id)
        if request.method == "PATCH":
            changed = changes(cluster.ClusterPatchType)
            validation.validate_cluster_properties(set(changed))
            started = {"status": "UPDATE_IN_PROGRESS", "updated_at": str(time.time())}
            clusters.later(id, changed, started, {"status": "UPDATE_COMPLETE"})
        elif clusters[id]["status"] != "DELETE_IN_PROGRESS":
            clusters[id]["status"] = "DELETE_IN_PROGRESS"
            clusters.later(id, None)
        return {"uuid": id}, 202

    return app


def trove():
    from trove.common import apischema

    app, instances, clusters = application(), Objects(), Objects()
    databases, users = defaultdict(Objects), defaultdict(Objects)

    def checked(schema):
        jsonschema.Draft4Validator(schema).validate(request.json)
        return request.json

    def add(id, body):
        databases[id].update({each["name"]: {"name": each["name"]} for each in body.get("databases", ())})
        for user in body.get("users", ()):
            users[id][f"{user['name']}@{user['host']}"] = {
                key: user[key] for key in ("name", "host", "databases")
            }

    @app.route("/v1.0/<project>/instances", methods=["GET", "POST"])
    def all_instances(project):
        if request.method == "GET":
            return {"instances": list(instances.values())}
        body, id = checked(apischema.instance["create"])["instance"], str(uuid.uuid4())
        assert all("subnet_id" in nic for nic in body.get("nics", ()) if "ip_address" in nic)
        instances[id] = {
            "id": id, "name": body["name"], "status": "BUILD", "flavor": {"id": body["flavorRef"]},
            "volume": body["volume"], "ip": ["10.0.0.40"],
            "links": [{"rel": "self", "href": f"{request.url}/{id}"}],
        }  # fmt: skip
        add(id, body)
        instances.later(id, {"status": "ACTIVE"})
        return {"instance": instances[id]}

    @app.route("/v1.0/<project>/instances/<id>", methods=["GET", "PUT", "DELETE"])
    def one_instance(project, id):
        if request.method == "GET":
            return {"instance": instances.read(id)}
        if request.method == "PUT":
            instances[id].update(checked(apischema.instance["update"])["instance"])
        else:
            instances[id]["status"] = "SHUTDOWN"
            instances.later(id, None)
        return "", 202

    @app.post("/v1.0/<project>/instances/<id>/action")
    def resize(project, id):
        ((kind, value),) = request.json["resize"].items()
        checked(apischema.instance["action"]["resize"][kind])
        assert instances[id]["status"] == "ACTIVE"
        instances[id]["status"] = "RESIZE"
        instances.later(
            id, {"status": "ACTIVE"} | ({"volume": value} if kind == "volume" else {"flavor": {"id": value}})
        )
        return "", 202

    @app.route("/v1.0/<project>/instances/<id>/<any(databases, users):kind>", methods=["GET", "POST"])
    def contents(project, id, kind):
        stored, schemas = (users, apischema.user) if kind == "users" else (databases, apischema.dbschema)
        if request.method == "POST":
            add(id, checked(schemas["create"]))
        return {kind: list(stored[id].values())}

    @app.route(
        "/v1.0/<project>/instances/<id>/<any(databases, users):kind>/<name>", methods=["PUT", "DELETE"]
    )
    def one_of_contents(project, id, kind, name):
        stored = (users if kind == "users" else databases)[id]
        assert stored[name]
        checked(apischema.user["update"]) if request.method == "PUT" else stored.pop(name)
        return "", 202

    @app.put("/v1.0/<project>/instances/<id>/users/<name>/databases")
    def grant(project, id, name):
        granted = users[id][name]["databases"]
        granted += [each for each in checked(apischema.databases_ref)["databases"] if each not in granted]
        return "", 202

    @app.delete("/v1.0/<project>/instances/<id>/users/<name>/databases/<database>")
    def revoke(project, id, name, database):
        users[id][name]["databases"].remove({"name": database})
        return "", 202

    @app.route("/v1.0/<project>/clusters", methods=["GET", "POST"])
    def all_clusters(project):
        if request.method == "GET":
            return {"clusters": list(clusters.values())}
        body, id = checked(apischema.cluster["create"])["cluster"], str(uuid.uuid4())
        members = [{"id": str(uuid.uuid4()), "status": "BUILD"} for _ in body["instances"]]
        clusters[id] = {"id": id, "name": body["name"], "task": {"name": "BUILDING"}, "instances": members}
        clusters.later(
            id, {"task": {"name": "NONE"}, "instances": [each | {"status": "ACTIVE"} for each in members]}
        )
        return {"cluster": clusters[id]}

    @app.route("/v1.0/<project>/clusters/<id>", methods=["GET", "DELETE"])
    def one_cluster(project, id):
        if request.method == "GET":
            return {"cluster": clusters.read(id)}
        assert clusters[id]["task"]["name"] in ("NONE", "DELETING")
        clusters[id]["task"] = {"name": "DELETING"}
        clusters.later(id, None)
        return "", 202

    return app


def zun():
    from zun.api.controllers.v1.schemas import containers as schemas
    from zun.api.validation.validators import SchemaValidator

    app, containers = application(), Objects()

    def checked(schema, values):
        SchemaValidator(schema).validate(dict(values))
        return {key: str(value) if key == "memory" else value for key, value in values.items()}

    def attachment(net, address):
        return {net["network"]: [{"port": str(uuid.uuid4()), "addr": address or "10.1.0.50"}]}

    @app.route("/v1/containers", methods=["GET", "POST"])
    def all_containers():
        if request.method == "GET":
            return {"containers": list(containers.values())}
        assert checked(schemas.query_param_create, request.args)["run"] == "true"
        body, id, addresses = checked(schemas.container_create, request.json), str(uuid.uuid4()), {}
        for net in body.pop("nets"):
            addresses |= attachment(net, net.get("v4-fixed-ip"))
        containers[id] = body | {"uuid": id, "status": "Creating", "addresses": None}
        containers.later(id, {"status": "Created", "addresses": addresses}, {"status": "Running"})
        return containers[id], 202

    @app.route("/v1/containers/<id>", methods=["GET", "PATCH", "DELETE"])
    def one_container(id):
        if request.method == "GET":
            return containers.read(id)
        if request.method == "PATCH":
            containers[id].update(checked(schemas.container_update, request.json))
            return containers[id]
        assert checked(schemas.query_param_delete, request.args)["stop"] == "true"
        assert containers[id]["status"] not in ("Creating", "Deleting")
        containers[id]["status"] = "Deleting"
        containers.later(id, None)
        return "", 204

    @app.post("/v1/containers/<id>/<any(network_attach, network_detach):action>")
    def change_network(id, action):
        net, addresses = checked(getattr(schemas, action), request.args), dict(containers[id]["addresses"])
        assert (addresses.pop(net["network"], None) is None) == (action == "network_attach")
        added = attachment(net, net.get("fixed_ip")) if action == "network_attach" else {}
        containers.later(id, {"addresses": addresses | added})
        return "", 202

    return app


def blazar():
    from blazar.manager.service import ManagerService
    from blazar.plugins.instances.instance_plugin import VirtualInstancePlugin
    from blazar.plugins.oshosts.host_plugin import PhysicalHostPlugin

    app, stored = application(), {"leases": Objects(), "os-hosts": Objects()}
    keys = {"leases": "lease", "os-hosts": "host"}
    # Their constructors would call other services.
    manager, hosts, servers = map(object.__new__, (ManagerService, PhysicalHostPlugin, VirtualInstancePlugin))

    def check_lease(lease):
        manager.validate_params(lease, ["name", "start_date", "end_date"])
        manager._parse_lease_dates(lease["start_date"], lease["end_date"])
        for reservation in copy.deepcopy(lease["reservations"]):
            if reservation["resource_type"] == "physical:host":
                hosts._check_params(reservation)
            else:
                servers._check_missing_reservation_params(reservation)
                servers._validate_reservation_params(reservation)

    @app.route("/v1/<kind>", methods=["GET", "POST"])
    def all_objects(kind):
        if request.method == "GET":
            return {f"{keys[kind]}s": list(stored[kind].values())}
        made = request.json | {"id": str(uuid.uuid4())}
        if kind == "leases":
            check_lease(made)
            made["status"] = "PENDING"
        else:
            made["hypervisor_hostname"] = made.pop("name")
        return {keys[kind]: stored[kind].setdefault(made["id"], made)}, 201

    @app.route("/v1/<kind>/<id>", methods=["GET", "DELETE"])
    def one_object(kind, id):
        found = stored[kind][id]
        return {keys[kind]: stored[kind].pop(id) if request.method == "DELETE" else found}

    return app
