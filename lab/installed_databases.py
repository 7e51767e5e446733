"""The database that can tell, as an operator runs it and as the real Helm installs it. Both have a Deployment."""

import yaml

from lab import examples
from lab.applications import encoded
from lab.database import Database
from lab.helm import helm
from lab.managers.ledger import LEDGER
from lab.storage import claim_spec
from lab.waiting import wait_until

_LIVE_PASSWORD = '{{ dig "data" "password" .Values.password (lookup "v1" "Secret" .Release.Namespace "db") }}'


class OperatedDatabase(Database):
    """Its manifests have a Ledger in the place of the workload and the PVCs. The operator has to be running."""

    def manifests(self):
        template = self._workload()["spec"]["template"]
        del template["spec"]["volumes"]
        spec = {"replicas": self.replicas, "disks": list(self.disks), "fixedNames": True, "template": template}
        spec["claim"] = claim_spec(self.storage_class, self.size_gib)
        ledger = examples.manifest(LEDGER.kind, self.name, self.namespace, LEDGER.api_version, spec=spec)
        return [*(each for each in super().manifests() if each["kind"] in ("Secret", "ConfigMap")), ledger]

    def add_disk(self, disk="wal"):
        self.disks.append(disk)
        self.apply()
        wait_until(lambda: all(self.read().values()), f"{self} to take up its disk {disk}")
        self.wait_ready()

    def _delete_workload(self):
        self.lab.api.delete(LEDGER.name, self.name, self.namespace)
        super()._delete_workload()

    def _state(self):
        is_due = self.lab.api.get(LEDGER.name, self.name, self.namespace)
        if is_due and not self.lab.api.get(self.workload, self.name, self.namespace):
            return "its operator has made no Deployment", False
        return super()._state()


class HelmDatabase(Database):
    """Its manifests are the templates of a chart, which keeps a live password as public charts do."""

    def selection(self):
        return {"helm_releases": [f"{self.namespace}/{self.name}"]}

    def write_manifests(self, folder=None):
        self.folder = folder or self.folder
        (self.folder / "templates").mkdir(parents=True, exist_ok=True)
        (self.folder / "Chart.yaml").write_text("{apiVersion: v2, name: database, version: 0.1.0}")
        text = yaml.safe_dump_all(self.manifests()).replace(encoded(self.password), _LIVE_PASSWORD)
        (self.folder / "templates/database.yaml").write_text(text)
        return self.folder

    def apply(self, *, with_secret=False):
        options = ("--install", "--take-ownership", "--set-string", f"password={encoded(self.password)}")
        self._helm("upgrade", self.name, self.write_manifests(), *options)
        if with_secret and self.secret_in_manifests:
            self.lab.api.apply(self._secret(), manager="kubectl")

    def uninstall(self):
        self._helm("uninstall", self.name, "--ignore-not-found")
        super().uninstall()

    def _helm(self, *arguments):
        return helm(self.lab, 3, self.namespace, *arguments)
