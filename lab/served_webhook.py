"""A webhook behind a Service, as a chart installs one."""

import base64
import contextlib
import secrets

from lab.admission import serving
from lab.adversaries._controller import Controller


class ServedWebhook(Controller):
    """Answers at the cluster IP of the Service `admission`, for as long as a pod with the label app=admission runs.

    `calls` names each object that it has admitted.
    """

    def __init__(self, lab, namespace):
        super().__init__()
        self._lab, self._namespace, self.calls = lab, namespace, []
        self._address, self._server = None, contextlib.ExitStack()
        self._keys = lab.control_plane.authority.issue("admission", services=[f"admission.{namespace}.svc"])
        self.ca_bundle = base64.b64encode(lab.ca_cert.read_bytes()).decode()
        self.port = 30000 + secrets.randbelow(2000)

    def __exit__(self, *error):
        super().__exit__(*error)
        self._server.close()

    def reconcile(self):
        service = self._lab.api.get("service", "admission", self._namespace)
        is_up = any(pod["status"]["phase"] == "Running" for pod in self._lab.pods(self._namespace, "admission"))
        address = (service["spec"]["clusterIP"], self.port) if service and is_up else None
        if address != self._address:
            self._server.close()
            self._address = address
            if address:
                self._server.enter_context(serving(address, self._keys, self._admit))

    def _admit(self, request):
        self.calls.append(request["name"])
        return {}
