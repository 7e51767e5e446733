"""`Lab`: one cluster, and everything that a test does with it."""

import contextlib
import json
import shutil
import subprocess
import tempfile
import threading
import uuid
from pathlib import Path

from lab import audit, binaries, clock, postmortem
from lab.cleanup import remove_new_objects, remove_stragglers
from lab.control_plane import ControlPlane
from lab.disks import Disks
from lab.errors import LabError
from lab.kubelet import Kubelet
from lab.local_path import LocalPathProvisioner
from lab.nodes import Nodes
from lab.playbooks import Run
from lab.proxy import Proxy
from lab.reconciler import Reconciler
from lab.resizer import Resizer
from lab.sidecars import Attacher, Provisioner
from lab.snapshotter import Snapshotter
from lab.storage import StorageBuilders
from lab.waiting import explained_by, wait_until
from lab.workloads import WorkloadBuilders

_RBAC = "rbac.authorization.k8s.io"


class Lab(StorageBuilders, WorkloadBuilders):
    def __init__(
        self,
        kubernetes=None,
        *,
        etcd_tls=False,
        etcd_prefix="/registry",
        apiserver_flags=(),
        etcd_flags=(),
        go_env=None,
    ):
        self.bin = binaries.locate(kubernetes)
        self._options = (etcd_tls, etcd_prefix, apiserver_flags, etcd_flags, go_env)
        self._teardown = contextlib.ExitStack()
        self._clouds = None
        self._clouds_lock = threading.Lock()
        self._snapshotter = None
        self._snapshotter_lock = threading.Lock()
        self._namespaces = []
        self._removed = set()
        self._runs = []
        self.paused_parts = []
        # Stand-ins that are entered here act until the present scope ends, or else the lab.
        self.running = contextlib.ExitStack()

    def __enter__(self):
        with contextlib.ExitStack() as teardown:
            # The real controller erases hostPath volumes only below /tmp.
            self.folder = Path(tempfile.mkdtemp(prefix="lifeboat-lab-", dir="/tmp"))
            teardown.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self.control_plane = plane = ControlPlane(self.folder, self.bin, *self._options)
            teardown.callback(plane.stop)
            self.api, self.etcd, self.server, self.ca_cert = plane.api, plane.etcd, plane.server, plane.authority.cert
            self.token = plane.tokens[audit.PRODUCT_USER]
            self.kubeconfig = plane.write_kubeconfig(self.token)
            self._own_kubeconfig = plane.write_kubeconfig(plane.tokens[audit.LAB_USER])
            plane.start()
            self.version = self.api.request("GET", "/version")["gitVersion"]
            self._start_simulators()
            teardown.callback(self.disks.files.erase)
            teardown.callback(self.kubelet.stop)
            teardown.callback(self._simulators.stop)
            teardown.callback(self._stop_snapshotter)
            teardown.enter_context(self.running)
            teardown.callback(self._kill_runs, 0)
            teardown.enter_context(explained_by(lambda: postmortem.describe(self)))
            self._teardown = teardown.pop_all()
        return self

    def __exit__(self, *_error):
        self._teardown.close()
        self._raise_simulator_crashes()

    def _start_simulators(self):
        self.disks = Disks(self.folder / "disks")
        self.nodes = Nodes(self.api)
        self.nodes.install()
        self._simulators = Reconciler(self.api)
        self.kubelet = Kubelet(self._simulators, self.disks)
        self.provisioner = Provisioner(self._simulators, self.disks)
        LocalPathProvisioner(self._simulators, self.disks)
        self.attacher = Attacher(self._simulators, self.disks, self.kubelet)
        self.resizer = Resizer(self._simulators, self.disks, self.kubelet, self.version)
        self._simulators.start()

    def _raise_simulator_crashes(self):
        crashes, self._simulators.crashes[:] = list(self._simulators.crashes), []
        if crashes:
            raise LabError(f"A simulator crashed:\n{crashes[0]}")

    @property
    def clouds(self):
        return self.start_clouds()

    def start_clouds(self):
        """Start the cloud simulators, unless they run already."""
        with self._clouds_lock:
            if self._clouds is None:
                from lab.clouds import Clouds  # slow to import

                (self.folder / "clouds").mkdir(exist_ok=True)
                clouds = Clouds(self.folder / "clouds")
                clouds.start()
                self._teardown.callback(clouds.stop)
                self.disks.clouds.extend(clouds.backends)
                self._clouds = clouds
        return self._clouds

    def share_clouds(self, clouds):
        """Be a second cluster on the accounts of another lab's `clouds`."""
        with self._clouds_lock:
            self.disks.clouds[:] = clouds.backends
            self._clouds = clouds

    @property
    def snapshotter(self):
        """Installs the snapshot CRDs and starts their controllers, until the scope of its first use ends."""
        with self._snapshotter_lock:
            if self._snapshotter is None:
                snapshotter = Snapshotter(self.api, self.disks, self.folder / "snapshots")
                snapshotter.reconciler.crashes = self._simulators.crashes
                snapshotter.start()
                self._snapshotter = self.provisioner.snapshotter = snapshotter
        return self._snapshotter

    def _stop_snapshotter(self):
        if self._snapshotter:
            self._snapshotter.reconciler.stop()
            self._snapshotter.erase()
            self._snapshotter = self.provisioner.snapshotter = None

    @property
    def env(self):
        """The variables that lead a client to this lab."""
        return {"KUBECONFIG": str(self.kubeconfig), **(self._clouds.env if self._clouds else {})}

    def namespace(self, name=None):
        name = name or f"test-{uuid.uuid4().hex[:8]}"
        self.api.ensure({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        self.api.ensure({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}, name)
        self._namespaces.append(name)
        return name

    @contextlib.contextmanager
    def scope(self):
        """Remove afterwards every object created inside, except in namespaces that `namespace` made earlier."""
        if not self._namespaces:
            self.remove_stragglers()
        keys, namespaces, runs = set(self.etcd.keys()), list(self._namespaces), len(self._runs)
        cloud_mark = self._clouds.mark() if self._clouds else -1
        had_snapshotter = self._snapshotter is not None
        outer = self.running
        try:
            with contextlib.ExitStack() as self.running:
                yield self
        finally:
            self.running = outer
            self._kill_runs(runs)
            if not had_snapshotter:
                self._stop_snapshotter()
            self._removed |= remove_new_objects(self.api, self.etcd, keys, namespaces)
            self._namespaces = namespaces
            self.nodes.restore_defaults()
            if self._clouds:
                self._clouds.rewind(cloud_mark)
        self._raise_simulator_crashes()

    def erase(self, *keys):
        """Remove keys from etcd, and remember them for `remove_stragglers`."""
        self.etcd.delete(*keys)
        self._removed.update(keys)

    def remove_stragglers(self):
        """Sweep what controllers have made for erased objects so far."""
        remove_stragglers(self.api, self.etcd, self._removed)

    @contextlib.contextmanager
    def paused(self, part):
        """Hold back the kubelet or a CSI sidecar, or stop the apiserver, controller-manager or scheduler."""
        plane = self.control_plane
        real = {
            "apiserver": (plane.apiserver, plane.start_apiserver),
            "controller-manager": (plane.controller_manager, plane.start_controller_manager),
            "scheduler": (plane.scheduler, plane.scheduler.start),
        }
        with contextlib.ExitStack() as stack:
            if part in real:
                daemon, start = real[part]
                daemon.stop()
                stack.callback(start)
            elif part in ("kubelet", "provisioner", "attacher", "resizer"):
                self._simulators.paused.add(part)
                stack.callback(self._simulators.resume, part)
            elif part in ("snapshot-controller", "snapshotter"):
                self.snapshotter.reconciler.paused.add(part)
                stack.callback(self.snapshotter.reconciler.resume, part)
            else:
                raise LabError(f"The lab has no part named {part!r}.")
            self.paused_parts.append(part)
            stack.callback(self.paused_parts.remove, part)
            yield

    def restart(self, part):
        with self.paused(part):
            pass

    def pass_time(self, seconds, journal="lifeboat-system"):
        """Make every snapshot and cloud disk that much older, and the checkpoints and operations of a journal."""
        clock.age_journal(self.api, journal, seconds)
        clock.age_restores(self.api, seconds)
        if self._snapshotter:
            self._snapshotter.age(seconds)
        for cloud in self._clouds or ():
            clock.age_cloud(cloud, seconds)

    def kubeconfig_for(self, token=None, server=None):
        return self.control_plane.write_kubeconfig(token or self.token, server)

    @contextlib.contextmanager
    def proxy(self, token=None, **options):
        """A fault proxy in front of the API server. Pass its `env` to a playbook, or use its `kubeconfig`."""
        with Proxy(self.server, ca_cert=self.ca_cert, serve=self.control_plane.serving, **options) as proxy:
            proxy.kubeconfig = self.kubeconfig_for(token, proxy.url)
            proxy.env = {"KUBECONFIG": str(proxy.kubeconfig)}
            yield proxy

    def service_account(self, namespace, rules, name=None):
        """Return the token of a new service account that has these RBAC rules in the whole cluster."""
        name = name or f"account-{uuid.uuid4().hex[:8]}"
        role = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": f"{namespace}-{name}"}}
        self.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}, namespace)
        # The extra rule shows when the authorizer has learnt of the role.
        marker = {"apiGroups": ["lab.example"], "resources": ["markers"], "verbs": ["get"]}
        self.api.create(role | {"kind": "ClusterRole", "rules": [*rules, marker]})
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role["metadata"]["name"]},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }
        self.api.create(role | binding)
        self.wait_allowed(namespace, name, "get", "markers", "lab.example")
        request = {"spec": {"expirationSeconds": 86400}}
        return self.api.request("POST", self.api.path("sa", name, namespace, "token"), request)["status"]["token"]

    def wait_allowed(self, namespace, account, verb, resource, group=""):
        """Return once the authorizer lets a service account do this in its own namespace."""
        question = {
            "user": f"system:serviceaccount:{namespace}:{account}",
            "resourceAttributes": {"namespace": namespace, "group": group, "resource": resource, "verb": verb},
        }
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
        wait_until(lambda: self.api.create(review | {"spec": question})["status"]["allowed"], "the role to apply")

    def kubectl(self, *arguments, stdin=None, check=True):
        """Run kubectl as the lab's own user, and return the completed process."""
        options = [f"--kubeconfig={self._own_kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}"]
        command = [self.bin / "kubectl", *options, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300, check=False)
        if check and done.returncode:
            raise LabError(f"kubectl {' '.join(map(str, arguments))} failed: {done.stderr}")
        return done

    def mark(self):
        """The present position in the audit log, for `writes` and `requests`."""
        return audit.position(self.control_plane.audit_log)

    def requests(self, since=0):
        """Every request by anyone but the lab and the control plane. `since` is a mark or a playbook run."""
        if isinstance(since, Run):
            since = since.mark
        return audit.read(self.control_plane.audit_log, since)

    def writes(self, since=0):
        return [call for call in self.requests(since) if call.is_write]

    def start_playbook(self, playbook, *, check=False, diff=False, env=None, args=(), **variables):
        """Start one of the collection's playbooks, or a file, and return the `Run` at once."""
        if isinstance(playbook, str) and playbook.isidentifier():
            playbook = f"lifeboat.k8s.{playbook}"
        arguments = [*["--check"] * check, *["--diff"] * diff, *args]
        mark = self.mark()
        run = Run(self.folder, playbook, arguments, self.env | (env or {}), variables)
        run.mark = mark
        self._runs.append(run)
        return run

    def playbook(self, playbook, **options):
        return self.start_playbook(playbook, **options).wait()

    def tasks(self, tasks, **options):
        """Run tasks in a play of their own. Index the `Run` by position or `register` for their results."""
        return self.start_tasks(tasks, **options).wait()

    def start_tasks(self, tasks, **options):
        path = self.folder / f"play-{uuid.uuid4().hex[:8]}.yml"
        play = {"hosts": "localhost", "gather_facts": False, "tasks": tasks}
        path.write_text(json.dumps([play], default=str, ensure_ascii=False))
        return self.start_playbook(path, **options)

    def _kill_runs(self, first):
        for run in self._runs[first:]:
            if run.rc is None:
                run.kill()
        del self._runs[first:]
