"""Stand-ins for Argo CD and Flux. "Git" is each object as it was when it was handed over."""

from lab.managers._stand_in import StandIn, Type, kind_of, manifest_of, mark, owned_by
from lab.reconciler import is_terminating
from lab.storage import merged

APPLICATION = Type("argoproj.io/v1alpha1", "Application", "applications")
APPLICATION_SET = Type("argoproj.io/v1alpha1", "ApplicationSet", "applicationsets")
KUSTOMIZATION = Type("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "kustomizations")
HELM_RELEASE = Type("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases")
SELF_HEAL = {"automated": {"prune": True, "selfHeal": True}}
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
IN_CLUSTER = "https://kubernetes.default.svc"


class _GitOps(StandIn):
    def __init__(self, lab, namespace):
        self._git = {}
        super().__init__(lab, namespace)

    def _heal(self, type_, acts):
        for (kind, name), manifests in list(self._git.items()):
            for manifest in manifests if kind == type_.kind else ():
                live = self.live(manifest)
                # Read last, since a real controller gives proof of a run under way and this one does not.
                if live is None or merged(live, manifest) != live:
                    manager = self.api.get(type_.name, name, self.namespace)
                    if manager and acts(manager):
                        self.enforce(manifest)


class ArgoCd(_GitOps):
    types = (APPLICATION, APPLICATION_SET)
    field_manager = "argocd-controller"

    def __init__(self, lab, namespace):
        self._strays, self._templates = {}, {}
        super().__init__(lab, namespace)

    def application(self, name, objects=(), *, sync=SELF_HEAL, label=None, strays=(), server=IN_CLUSTER):
        """Tracks by annotation, or by the `label` of that key. `strays` carry the label, but are not in Git."""
        spec = {"destination": {"server": server, "namespace": self.namespace}, "syncPolicy": sync}
        application, resources, manifests = self.create(APPLICATION, name, spec), [], []
        for obj in (*objects, *strays):
            group, place = obj["apiVersion"].rpartition("/")[0], obj["metadata"]
            tracking = f"{name}:{group}/{obj['kind']}:{place.get('namespace', self.namespace)}/{place['name']}"
            marks = (
                {"labels": {label: name}} if label else {"annotations": {"argocd.argoproj.io/tracking-id": tracking}}
            )
            manifests.append(manifest_of(self.patch(obj, {"metadata": marks})))
            names = {key: place[key] for key in ("namespace", "name") if key in place}
            resources.append({"kind": obj["kind"], **names, **({"group": group} if group else {})})
        for stray in resources[len(objects) :]:
            stray["requiresPruning"] = True
        self._git[APPLICATION.kind, name] = manifests[: len(objects)]
        self._strays[name] = manifests[len(objects) :]
        return self.patch(application, {"status": {"resources": resources}}, "status")

    def application_set(self, name, application, **spec):
        """It puts back the spec of the Application that it has made, but for what it is told to ignore."""
        made = self.create(APPLICATION_SET, name, {"generators": [], **spec})
        self._templates[name] = manifest_of(self.patch(application, owned_by(made)))
        return made

    def act(self):
        for name, template in list(self._templates.items()):
            live = self.live(template)
            if live and live["spec"] != template["spec"] and not self._ignores_sync_policy(name, template):
                self.enforce(template)
        self._heal(APPLICATION, lambda application: _automates(application, "selfHeal"))
        for name, strays in list(self._strays.items()):
            for live in filter(None, map(self.live, strays)):
                application = self.api.get(APPLICATION.name, name, self.namespace)
                options = mark(live, "annotations", _SYNC_OPTIONS) or application["spec"]["syncPolicy"].get(
                    "syncOptions"
                )
                is_kept = is_terminating(live) or "Prune=false" in (options or "")
                if not is_kept and _automates(application, "prune"):
                    self.api.delete(kind_of(live), live["metadata"]["name"], self.namespace)
                    self.fights.append(live["metadata"]["name"])

    def _ignores_sync_policy(self, name, template):
        made = self.api.get(APPLICATION_SET.name, name, self.namespace) or {"spec": {}}
        rules = made["spec"].get("ignoreApplicationDifferences", [])
        own = (rule for rule in rules if rule.get("name") in (None, template["metadata"]["name"]))
        return any("/spec/syncPolicy" in rule.get("jsonPointers", ()) for rule in own)


def _automates(application, what):
    automated = application["spec"].get("syncPolicy", {}).get("automated", {})
    is_skipped = mark(application, "annotations", "argocd.argoproj.io/skip-reconcile") == "true"
    return automated.get(what) and automated.get("enabled", True) and not is_skipped


class Flux(_GitOps):
    types = (KUSTOMIZATION, HELM_RELEASE)
    field_manager = "kustomize-controller"

    def kustomization(self, name, objects=(), **spec):
        return self._manage(KUSTOMIZATION, name, objects, spec)

    def helm_release(self, name, objects=(), drift="enabled", **spec):
        return self._manage(HELM_RELEASE, name, objects, {"driftDetection": {"mode": drift}, **spec})

    def act(self):
        self._heal(KUSTOMIZATION, lambda each: not each["spec"].get("suspend"))
        self._heal(HELM_RELEASE, self._installs)

    def _installs(self, release):
        """A release whose records have gone counts as absent, whatever its drift detection."""
        spec = release["spec"]
        is_absent = "releaseName" in spec and not self.api.list("secret", self.namespace, labelSelector="owner=helm")
        return not spec.get("suspend") and (is_absent or spec["driftDetection"]["mode"] == "enabled")

    def _manage(self, type_, name, objects, spec):
        made, group = self.create(type_, name, {"interval": "1m", **spec}), type_.api_version.partition("/")[0]
        labels = {"metadata": {"labels": {f"{group}/name": name, f"{group}/namespace": self.namespace}}}
        self._git[type_.kind, name] = [manifest_of(self.patch(obj, labels)) for obj in objects]
        return made
