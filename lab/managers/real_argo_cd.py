"""Argo CD itself, from conda-forge, whose one program is also its controllers and its repo server."""

import contextlib
import json
import os
import subprocess
from dataclasses import replace

from lab import audit, binaries
from lab.managers._stand_in import Type
from lab.managers.gitops import APPLICATION, APPLICATION_SET, IN_CLUSTER, SELF_HEAL
from lab.processes import Daemon, Port
from lab.storage import merged
from lab.waiting import wait_until

VERSION = "3.4"
_PROJECT = Type("argoproj.io/v1alpha1", "AppProject", "appprojects", status_subresource=False)
_TYPES = (replace(APPLICATION, status_subresource=False), APPLICATION_SET, _PROJECT)


class RealArgoCd:
    """Runs until its `with` block ends, in a lab that has no stand-in's CRDs. `settings` go into argocd-cm."""

    def __init__(self, lab, settings=None):
        self.lab, self.api, self._settings = lab, lab.api, settings or {}
        self._bin = binaries.from_conda_forge(
            f"Argo CD {VERSION}", f"argo-cd-{VERSION}", [f"argocd-cli {VERSION}.*", "redis-server"]
        )
        self.namespace = lab.namespace()
        self._folder = lab.folder / self.namespace
        self._repository = self._folder / "repository"
        self._daemons = []

    def __enter__(self):
        self._repository.mkdir(parents=True)
        (self._folder / "plugins").mkdir()
        self._git("init", "--initial-branch=main")
        self._install()
        with contextlib.ExitStack() as self._stack:
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_error):
        self._stack.close()

    def commit(self, name, manifests, namespace, **spec):
        """Put the manifests in Git, and return the manifest of a self-healing Application that deploys them."""
        (self._repository / name).mkdir(exist_ok=True)
        (self._repository / name / "all.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
        self._git("add", ".")
        self._git("-c", "user.name=lab", "-c", "user.email=lab@lab.example", "commit", "-m", name)
        own = {
            "project": "default",
            "source": {"repoURL": self._repository.as_uri(), "targetRevision": "main", "path": name},
            "destination": {"server": IN_CLUSTER, "namespace": namespace},
            "syncPolicy": SELF_HEAL,
        }
        return self._manifest(APPLICATION, name, merged(own, spec))

    def application_set(self, name, application):
        """Create a set that generates this Application."""
        template = {"metadata": {"name": "{{name}}"}, "spec": application["spec"]}
        generator = {"list": {"elements": [{"name": application["metadata"]["name"]}]}}
        return self.api.create(self._manifest(APPLICATION_SET, name, {"generators": [generator], "template": template}))

    def wait_for(self, name, until):
        """The Application, once `until` holds for its status and no sync is under way."""

        def found():
            for daemon in self._daemons:
                daemon.require_alive()
            application = self.api.get(APPLICATION.name, name, self.namespace) or {}
            status = application.get("status", {})
            is_busy = "operation" in application or status.get("operationState", {}).get("phase") == "Running"
            return not is_busy and until(status) and application

        return wait_until(found, f"Argo CD to get on with {name}", 240)

    def synced(self, name):
        return self.wait_for(name, lambda status: status.get("sync", {}).get("status") == "Synced")

    def _manifest(self, type_, name, spec):
        metadata = {"name": name, "namespace": self.namespace}
        return {"apiVersion": type_.api_version, "kind": type_.kind, "metadata": metadata, "spec": spec}

    def _git(self, *words):
        env = {"PATH": os.environ["PATH"], "HOME": str(self._folder)}
        subprocess.run(["git", *words], cwd=self._repository, env=env, check=True, capture_output=True)

    def _install(self):
        for each in _TYPES:
            each.install(self.lab)
        for kind, name, data in [
            ("ConfigMap", "argocd-cm", {"data": self._settings}),
            ("Secret", "argocd-secret", {"stringData": {"server.secretkey": "lab"}}),
        ]:
            metadata = {"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}}
            self.api.create({"apiVersion": "v1", "kind": kind, "metadata": metadata, **data}, self.namespace)
        anything = {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }
        self.api.create(self._manifest(_PROJECT, "default", anything))

    def _port(self):
        self._stack.callback((port := Port()).release)
        return port.number

    def _run(self, name, command, env=None):
        self._daemons.append(daemon := Daemon(command, self._folder / f"{name}.log", env))
        self._stack.callback(daemon.stop)
        daemon.start()
        return daemon

    def _run_argo_cd(self, name, **flags):
        env = {
            "ARGOCD_BINARY_NAME": f"argocd-{name}",
            # So that the in-cluster address stands for the cluster of KUBECONFIG, and is never looked up.
            "ARGOCD_FAKE_IN_CLUSTER": "true",
            "KUBECONFIG": str(self.lab.kubeconfig_for(self.lab.control_plane.tokens[audit.LAB_USER])),
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_ASK_PASS_SOCK": str(self._folder / "ask-pass"),
            "ARGOCD_PLUGINSOCKFILEPATH": str(self._folder / "plugins"),
            "PATH": os.environ["PATH"],
        } | dict.fromkeys(("HOME", "TMPDIR"), str(self._folder))
        words = (f"--{key.replace('_', '-')}={value}" for key, value in flags.items())
        return self._run(name, [self._bin / "argocd", *words], env)

    def _start(self):
        redis, repo = self._port(), self._port()
        self._run("redis", [self._bin / "redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", ""])
        server = self._run_argo_cd(
            "repo-server",
            address="127.0.0.1",
            port=repo,
            metrics_address="127.0.0.1",
            metrics_port=self._port(),
            redis=f"127.0.0.1:{redis}",
            disable_tls="true",
        )
        wait_until(lambda: server.require_alive() or "listening on" in server.log.read_text(), "the repo server")
        self._run_argo_cd(
            "application-controller",
            namespace=self.namespace,
            redis=f"127.0.0.1:{redis}",
            repo_server=f"127.0.0.1:{repo}",
            repo_server_plaintext="true",
            commit_server=f"127.0.0.1:{self._port()}",
            metrics_port=self._port(),
            self_heal_timeout_seconds=1,
        )
        self._run_argo_cd(
            "applicationset-controller",
            namespace=self.namespace,
            argocd_repo_server=f"127.0.0.1:{repo}",
            repo_server_plaintext="true",
            **{name: f"127.0.0.1:{self._port()}" for name in ("metrics_addr", "probe_addr", "webhook_addr")},
        )
