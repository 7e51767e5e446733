"""Documentation of the option groups in module_utils/_ansible/options.py."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - python >= 3.11
  - kubernetes >= 33.1
attributes:
  check_mode:
    description: Can run in check mode, which reports the whole plan and writes nothing, not even the journal.
    support: full
  diff_mode:
    description: Lists each change, stage by stage, in diff mode.
    support: full
options:
  kubeconfig:
    description:
      - A kubeconfig file, several separated by colons, or a kubeconfig's content as a dictionary.
      - Defaults to E(K8S_AUTH_KUBECONFIG), E(KUBECONFIG), C(~/.kube/config), then the pod's own service account.
    type: raw
  context:
    description: The kubeconfig context. Defaults to E(K8S_AUTH_CONTEXT), then the current one.
    type: str
  host:
    description: The API server's URL. Defaults to E(K8S_AUTH_HOST).
    type: str
  api_key:
    description: A bearer token. Defaults to E(K8S_AUTH_API_KEY).
    type: str
  username:
    description: A user name for basic authentication. Defaults to E(K8S_AUTH_USERNAME).
    type: str
  password:
    description: A password for basic authentication. Defaults to E(K8S_AUTH_PASSWORD).
    type: str
  validate_certs:
    description: Whether to verify the API server's certificate. Defaults to E(K8S_AUTH_VERIFY_SSL).
    type: bool
    aliases: [verify_ssl]
  ca_cert:
    description: The CA file that the API server's certificate is verified with. Defaults to E(K8S_AUTH_SSL_CA_CERT).
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: A client certificate file. Defaults to E(K8S_AUTH_CERT_FILE).
    type: path
    aliases: [cert_file]
  client_key:
    description: The client certificate's key file. Defaults to E(K8S_AUTH_KEY_FILE).
    type: path
    aliases: [key_file]
  proxy:
    description: An HTTP proxy's URL. Defaults to E(K8S_AUTH_PROXY), the kubeconfig's C(proxy-url), then E(HTTPS_PROXY).
    type: str
  no_proxy:
    description: Hosts, domains and networks to reach without the proxy. Defaults to E(K8S_AUTH_NO_PROXY).
    type: str
  proxy_headers:
    description: Headers for the proxy.
    type: dict
    suboptions:
      proxy_basic_auth:
        description: C(user:password) for the proxy's Proxy-Authorization header.
        type: str
      basic_auth:
        description: C(user:password) for the proxy's Authorization header.
        type: str
      user_agent:
        description: The User-Agent that the proxy sees.
        type: str
  impersonate_user:
    description: A user to act as. Defaults to E(K8S_AUTH_IMPERSONATE_USER).
    type: str
  impersonate_groups:
    description: Groups to act as. Defaults to E(K8S_AUTH_IMPERSONATE_GROUPS).
    type: list
    elements: str
  expect_cluster:
    description: Refuse to run unless the context's name, the server's address or the uid of C(kube-system) is this.
    type: str
  journal_namespace:
    description: The namespace that holds the journal and the leases. Every run on a cluster must use the same one.
    type: str
    default: lifeboat-system
  labels:
    description: Labels for the collection's own objects, such as the journal, where a policy demands them.
    type: dict
  timeout:
    description: How many seconds to wait for any one thing, such as pods stopping or a PVC binding.
    type: int
    default: 300
  concurrency:
    description:
      - How many targets to work on at once, from 1 to 128. No more PVs than this are ever absent.
      - Retain, which races with a deletion, is set on up to four times as many at once.
    type: int
    default: 16
  continues:
    description:
      - The registered result of the task before this one. The two are then one operation, with one journal entry,
        one snapshot of each disk and one rollback, and this task's result reports both.
      - A target whose step failed there is left alone here. After an error of the whole run, this task does nothing.
      - Give the earlier task C(failed_when=false), so that one refused target does not stop the others.
    type: dict
  from_variables:
    description:
      - Take each option that the task does not set from the variable C(lifeboat_<option>), as the roles do.
      - A variable with that prefix that the collection does not know is then refused.
    type: bool
    default: false
"""

    APPROVAL = r"""
options:
  expect_plan:
    description:
      - The C(plan_id) that a run in check mode returned. The run is refused if its targets or steps now differ.
      - What only adds safety does not wait for it, so Retain is set all the same, and C(protect) takes its snapshots.
    type: str
"""

    SELECTION = r"""
options:
  namespaces:
    description: Select the PVCs of these namespaces, with their PVs.
    type: list
    elements: str
  claims:
    description: Select these PVCs, each as C(namespace/name), with their PVs.
    type: list
    elements: str
  volumes:
    description: Select these PVs, with their PVCs.
    type: list
    elements: str
  workloads:
    description: Select the PVCs that these workloads use, each as C(namespace/kind/name).
    type: list
    elements: str
  selector:
    description:
      - Select by the labels of PVCs or PVs, in kubectl's syntax.
      - With other selection options, it narrows what they select.
    type: str
  all:
    description: Select every PVC and PV of the cluster.
    type: bool
    default: false
"""

    DOWNTIME = r"""
options:
  allow_downtime:
    description: May stop and restart the pods that use a PVC, and delete finished pods that hold it.
    type: bool
    default: false
"""

    MANAGERS = r"""
options:
  pause_managers:
    description: May pause the Argo CD, Flux, KEDA or operator objects above a workload, and resumes them.
    type: bool
    default: false
  allow_managed:
    description: May go on although a manager is not known to be paused. Pause it yourself first.
    type: bool
    default: false
  operators:
    description:
      - What is to be known of operators that are not built in, by kind and API group, such as C(Database.example.com).
      - C(pause) is a merge patch, which may come with C(proof), C(label) and C(stops_pods).
      - C(identity), C(before_deletion) and C(pvc_annotations) say what its data needs.
    type: dict
"""
