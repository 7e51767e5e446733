"""A made-up operator, of which the collection knows nothing."""

import secrets

from lab.managers._data_operator import DataOperator, is_controlled_by, label, labelled
from lab.managers._stand_in import Type, owned_by
from lab.storage import claim_spec, merged
from lab.workloads import pod_template

LEDGER = Type("books.lab.example/v1", "Ledger", "ledgers")
DESCRIPTION = {"Ledger.books.lab.example": {"pause": {"spec": {"paused": True}}}}


class Ledger(DataOperator):
    """It finds its PVCs by their labels, and adopts none. It empties the disk of each PVC that it has to make.

    Those get random names, unless `spec.fixedNames` is set. It has no Ready condition.
    """

    types = (LEDGER,)

    def __init__(self, *arguments, **options):
        self._new = set()
        super().__init__(*arguments, **options)

    def manifests(self, name, _replicas, storage_class):
        spec = {"replicas": 1, "disks": ["data"], "claim": claim_spec(storage_class), "template": pod_template(name)}
        return [self.manifest(LEDGER, name, spec | {"secret": f"{name}-key"})]

    def act(self):
        for _, ledger in self.present(LEDGER):
            if not ledger["spec"].get("paused"):
                self._reconcile(ledger)

    def _reconcile(self, ledger):
        name, spec = ledger["metadata"]["name"], ledger["spec"]
        if "secret" in spec:
            self.ensure_password(spec["secret"], owned_by(ledger))
        claims = {label(each, "disk"): each["metadata"]["name"] for each in self.labelled_claims({"ledger": name})}
        for disk in spec["disks"]:
            if disk not in claims:
                claims[disk] = f"{disk}-{name if spec.get('fixedNames') else secrets.token_hex(3)}"
                marks = merged(labelled({"ledger": name, "disk": disk}), owned_by(ledger))
                self.ensure(self.object("v1", "PersistentVolumeClaim", claims[disk], marks, spec=spec["claim"]))
                self._new.add(claims[disk])
        self._new -= {claim for claim in self._new if self.overwrite(claim, "")}
        self.report(ledger, {"phase": "Open"})
        if self._new.isdisjoint(claims.values()):
            self._run(ledger, {disk: claims[disk] for disk in spec["disks"]})

    def _run(self, ledger, claims):
        name, spec = ledger["metadata"]["name"], ledger["spec"]
        volumes = [{"name": disk, "persistentVolumeClaim": {"claimName": claim}} for disk, claim in claims.items()]
        wanted = {"replicas": spec["replicas"], "strategy": {"type": "Recreate"}}
        wanted |= {"selector": {"matchLabels": {"app": name}}}
        wanted["template"] = merged(spec["template"], {"spec": {"volumes": volumes}})
        deployment = self.object("apps/v1", "Deployment", name, owned_by(ledger), spec=wanted)
        live = self.live(deployment)
        if live is None or is_controlled_by(live, ledger):
            self.api.apply(deployment, manager=self.field_manager)
