"""What the cluster allocates to an object or injects into it, and how a new object asks for the same."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._kube.kinds import API_SERVICE, CRD, MUTATING_WEBHOOKS, SERVICE, VALIDATING_WEBHOOKS, Kind
from .._kube.objects import Obj, annotations_of, dig
from .addresses import addresses_of, has_address

# On a Service for as long as its spec.loadBalancerIP is our request, and not its author's.
ASKS_FOR_ADDRESS = "lifeboat.k8s/asks-for-address"
# Manifests that leave the CA to an injector often have a line break in its place.
_NO_CA = (None, "", "Cg==")
_SERVICE_FIELDS = ("clusterIP", "clusterIPs", "ports", "healthCheckNodePort", "loadBalancerIP")

Path: TypeAlias = tuple[str | int, ...]


@dataclass(frozen=True)
class Ask:
    """A value that an object is created with, beyond its manifest."""

    path: Path
    value: object
    # What the server says if it cannot be had. Without that, the object is not created unless it has the value.
    refusal: str = ""


@dataclass(frozen=True)
class Reassignment:
    what: str
    old: list[str]
    new: list[str]


def assigned_to(kind: Kind, obj: Obj) -> Obj:
    """Return what `asks_for` and `changes` need to know of a live object. It is empty if there is nothing."""
    found: Obj = {}
    if cas := {name: config for name, _, config in client_configs(kind, obj) if has_ca(config)}:
        found["cas"] = {name: {"caBundle": each["caBundle"], "backend": _backend(each)} for name, each in cas.items()}
    if has_address(kind) and (addresses := addresses_of(obj)):
        found["addresses"] = addresses
    if kind == SERVICE and dig(obj, "spec", "clusterIP") not in (None, "", "None"):
        found |= {key: obj["spec"][key] for key in _SERVICE_FIELDS if key in obj["spec"]}
        found["ips"] = [entry["ip"] for entry in dig(obj, "status", "loadBalancer", "ingress") or () if "ip" in entry]
        if ASKS_FOR_ADDRESS in annotations_of(obj):
            found.pop("loadBalancerIP", None)
    return found


def asks_for(kind: Kind, manifest: Obj, assigned: Obj) -> list[Ask]:
    """Return the values that the earlier object had been assigned, and that the manifest leaves to the cluster."""
    asks = []
    for name, path, config in client_configs(kind, manifest):
        earlier = dig(assigned, "cas", name)
        is_open = not (has_ca(config) or config.get("insecureSkipTLSVerify"))
        if earlier and is_open and earlier["backend"] == _backend(config):
            asks.append(Ask((*path, "caBundle"), earlier["caBundle"]))
    if kind == SERVICE and "clusterIP" in assigned and isinstance(manifest.get("spec"), dict):
        asks += _service_asks(manifest, assigned)
    return asks


def asking(manifest: Obj, asks: Iterable[Ask]) -> Obj:
    """Return a copy of the manifest with these values."""
    wanted = copy.deepcopy(manifest)
    for ask in asks:
        holder: Any = wanted
        for key in ask.path[:-1]:
            if isinstance(key, str) and holder.get(key) is None:
                holder[key] = {}
            holder = holder[key]
        holder[ask.path[-1]] = ask.value
    return wanted


def changes(kind: Kind, assigned: Obj, live: Obj) -> list[Reassignment]:
    """Return the addresses and ports that the earlier object had, and that the live one does not have."""
    now = assigned_to(kind, live)
    pairs = [("address", assigned.get("addresses", []), now.get("addresses", []))]
    if kind == SERVICE:
        if dig(live, "spec", "type") != "LoadBalancer":
            pairs = []
        pairs.append(("cluster IP", assigned.get("clusterIPs", []), now.get("clusterIPs", [])))
        pairs.append(("health check port", [assigned.get("healthCheckNodePort")], [now.get("healthCheckNodePort")]))
        for port in now.get("ports", ()):
            earlier = _same_port(port, assigned)
            pairs.append((f"node port for {port['port']}", [earlier.get("nodePort")], [port.get("nodePort")]))
    found = []
    for what, before, after in pairs:
        old, new = [str(each) for each in before if each], [str(each) for each in after if each]
        # A port or cluster IP that is not replaced was given up by the manifest. An address may be yet to come.
        if set(old) - set(new) and (new or what == "address"):
            found.append(Reassignment(what, old, new))
    return found


def client_configs(kind: Kind, obj: Obj) -> Iterator[tuple[str, Path, Obj]]:
    """Yield each place where the object tells the API server whom to call: a name, its path, and what it holds."""
    places: list[tuple[str, Path, object]] = []
    if kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
        for index, webhook in _mappings(obj.get("webhooks")):
            places.append((str(webhook.get("name")), ("webhooks", index, "clientConfig"), webhook.get("clientConfig")))
    elif kind == API_SERVICE and dig(obj, "spec", "service"):
        places.append(("", ("spec",), obj["spec"]))
    elif kind == CRD:
        path = ("spec", "conversion", "webhook", "clientConfig")
        places.append(("", path, dig(obj, *path)))
    for name, where, config in places:
        if isinstance(config, dict):
            yield name, where, config


def has_ca(config: Obj) -> bool:
    return config.get("caBundle") not in _NO_CA


def without_blank_cas(kind: Kind, manifest: Obj) -> Obj:
    """Return the manifest without its placeholders for a CA, each of which would overwrite the injected one."""
    if all(has_ca(config) or "caBundle" not in config for _, _, config in client_configs(kind, manifest)):
        return manifest
    wanted = copy.deepcopy(manifest)
    for _, _, config in client_configs(kind, wanted):
        if not has_ca(config):
            config.pop("caBundle", None)
    return wanted


def _backend(config: Obj) -> str:
    return str(config.get("url") or f"{dig(config, 'service', 'namespace')}/{dig(config, 'service', 'name')}")


def _service_asks(manifest: Obj, assigned: Obj) -> Iterator[Ask]:
    spec = manifest["spec"]
    service_type = spec.get("type")
    if service_type != "ExternalName" and not (spec.get("clusterIP") or spec.get("clusterIPs")):
        yield Ask(("spec", "clusterIP"), assigned["clusterIP"], "clusterIP")
        if "DualStack" in str(spec.get("ipFamilyPolicy")) and "clusterIPs" in assigned:
            yield Ask(("spec", "clusterIPs"), assigned["clusterIPs"], "clusterIP")
    if service_type in ("NodePort", "LoadBalancer") and spec.get("allocateLoadBalancerNodePorts") is not False:
        for index, port in _mappings(spec.get("ports")):
            if not port.get("nodePort") and (earlier := _same_port(port, assigned).get("nodePort")):
                yield Ask(("spec", "ports", index, "nodePort"), earlier, f"ports[{index}].nodePort")
    if service_type == "LoadBalancer":
        is_checked = spec.get("externalTrafficPolicy") == "Local" and not spec.get("healthCheckNodePort")
        if is_checked and "healthCheckNodePort" in assigned:
            yield Ask(("spec", "healthCheckNodePort"), assigned["healthCheckNodePort"], "HealthCheck")
        yield from _address_asks(manifest, assigned)


def _address_asks(manifest: Obj, assigned: Obj) -> Iterator[Ask]:
    """Ask for the load balancer's IP, unless the manifest does. MetalLB refuses a Service that asks in two ways."""
    path, refusal = ("spec", "loadBalancerIP"), "loadBalancerIP"
    notes = [f"{key}={value}".lower().replace("-", "") for key, value in annotations_of(manifest).items()]
    signs = ["loadbalancerip", *assigned["ips"]]
    if manifest["spec"].get("loadBalancerIP") or any(sign in note for sign in signs for note in notes):
        return
    if "loadBalancerIP" in assigned:  # Some controllers keep their choice there.
        yield Ask(path, assigned["loadBalancerIP"], refusal)
    elif len(assigned["ips"]) == 1:
        yield Ask(path, assigned["ips"][0], refusal)
        yield Ask(("metadata", "annotations", ASKS_FOR_ADDRESS), assigned["ips"][0], refusal)


def _same_port(port: Obj, assigned: Obj) -> Obj:
    """Return the earlier port of that number and protocol, or else the one of that name."""
    ports: list[Obj] = assigned.get("ports", [])
    for earlier in ports:
        if (earlier["port"], earlier["protocol"]) == (port.get("port"), port.get("protocol", "TCP")):
            return earlier
    return next((earlier for earlier in ports if earlier.get("name") == port.get("name")), {})


def _mappings(items: object) -> Iterator[tuple[int, Obj]]:
    """Yield the mappings of a list with their positions. What has another shape is left for the server to reject."""
    if isinstance(items, list):
        yield from ((index, item) for index, item in enumerate(items) if isinstance(item, dict))
