"""Documentation of the options in module_utils/_ansible/cloud_options.py."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - boto3, for EBS disks
  - google-cloud-compute, for Compute Engine disks
  - azure-mgmt-compute >= 33.0.0 and azure-identity, for Azure disks
options:
  aws:
    description:
      - How to reach EBS. The keys are those of C(amazon.aws). Without credentials, boto3's default chain is used.
    type: dict
    suboptions:
      access_key:
        description: An access key ID. Defaults to E(AWS_ACCESS_KEY_ID) or E(AWS_ACCESS_KEY).
        type: str
        aliases: [aws_access_key_id, aws_access_key]
      secret_key:
        description: Its secret key. Defaults to E(AWS_SECRET_ACCESS_KEY) or E(AWS_SECRET_KEY).
        type: str
        aliases: [aws_secret_access_key, aws_secret_key]
      session_token:
        description: The token of temporary credentials. Defaults to E(AWS_SESSION_TOKEN) or E(AWS_SECURITY_TOKEN).
        type: str
        aliases: [aws_session_token]
      profile:
        description: A profile of the AWS configuration files. Defaults to E(AWS_PROFILE) or E(AWS_DEFAULT_PROFILE).
        type: str
        aliases: [aws_profile]
      region:
        description:
          - The region, where neither the PV nor the cluster gives it. Defaults to E(AWS_REGION) or
            E(AWS_DEFAULT_REGION).
        type: str
        aliases: [aws_region]
      endpoint_url:
        description: Another address for EC2. Defaults to E(AWS_URL).
        type: str
        aliases: [aws_endpoint_url]
      sts_endpoint_url:
        description: Another address for STS, which tells the credentials' account. Defaults to E(AWS_ENDPOINT_URL_STS).
        type: str
      validate_certs:
        description: Whether to verify the endpoint's certificate. True unless set.
        type: bool
      aws_ca_bundle:
        description: The CA file that the endpoint is verified with. Defaults to E(AWS_CA_BUNDLE).
        type: path
      aws_config:
        description: Settings for C(botocore.config.Config). Its retry settings are ignored.
        type: dict
      cluster_name:
        description:
          - The name by which this cluster's EBS driver tags its disks. Restored and adopted disks get it in place of
            their former cluster's. Without it, the cluster's other disks, its EKS ARN or its nodes give the name.
        type: str
      disk_type:
        description: The type of restored disks, such as V(gp3), in place of the original's.
        type: str
  gcp:
    description:
      - How to reach Compute Engine. The keys are those of C(google.cloud). Without credentials, Application Default
        Credentials are used.
    type: dict
    suboptions:
      project:
        description: The project, where the PV does not give it. Defaults to E(GCP_PROJECT) or E(GCE_PROJECT).
        type: str
      auth_kind:
        description: The kind of credential; implied by a key or a token. Defaults to E(GCP_AUTH_KIND).
        type: str
        choices: [application, machineaccount, serviceaccount, accesstoken]
      service_account_file:
        description:
          - A service account's JSON key file. Defaults to E(GCP_SERVICE_ACCOUNT_FILE) or
            E(GCE_CREDENTIALS_FILE_PATH).
        type: path
      service_account_contents:
        description:
          - The content of such a file. Defaults to E(GCP_SERVICE_ACCOUNT_CONTENTS).
          - Give it as text. Ansible hides each value of a dictionary in results, the project's name among them.
        type: jsonarg
      service_account_email:
        description: Which of the machine's accounts V(machineaccount) uses. Defaults to E(GCP_SERVICE_ACCOUNT_EMAIL).
        type: str
      access_token:
        description: An OAuth 2 access token. Defaults to E(GCP_ACCESS_TOKEN).
        type: str
      scopes:
        description: OAuth scopes, in place of the Compute Engine scope. Defaults to E(GCP_SCOPES).
        type: list
        elements: str
      endpoint:
        description: Another address for Compute Engine. Defaults to E(LIFEBOAT_GCP_ENDPOINT).
        type: str
      snapshot_location:
        description: The region or multi-region that stores new snapshots. Unless set, the project's setting decides.
        type: str
      disk_type:
        description: The type of restored disks, such as V(hyperdisk-balanced), in place of the original's.
        type: str
  azure:
    description:
      - How to reach Azure. The keys are those of C(azure.azcollection). Without credentials, C(~/.azure/credentials)
        and then the SDK's default chain are used.
    type: dict
    suboptions:
      auth_source:
        description: Where the credentials come from; V(auto) unless set. Defaults to E(ANSIBLE_AZURE_AUTH_SOURCE).
        type: str
        choices: [auto, cli, credential_file, env, msi]
      profile:
        description: A profile of C(~/.azure/credentials). Defaults to E(AZURE_PROFILE).
        type: str
      subscription_id:
        description: Where to look for snapshots when no PV says. Defaults to E(AZURE_SUBSCRIPTION_ID).
        type: str
      client_id:
        description: The client ID of a service principal or managed identity. Defaults to E(AZURE_CLIENT_ID).
        type: str
      secret:
        description: The service principal's secret. Defaults to E(AZURE_SECRET) or E(AZURE_CLIENT_SECRET).
        type: str
      tenant:
        description: The tenant's ID. Defaults to E(AZURE_TENANT) or E(AZURE_TENANT_ID).
        type: str
      ad_user:
        description: A user's name. Defaults to E(AZURE_AD_USER).
        type: str
      password:
        description: That user's password. Defaults to E(AZURE_PASSWORD).
        type: str
      x509_certificate_path:
        description:
          - A PEM file with the service principal's certificate and key. Defaults to E(AZURE_X509_CERTIFICATE_PATH).
        type: path
      thumbprint:
        description: Accepted but unused, as the SDK derives it from the certificate. Defaults to E(AZURE_THUMBPRINT).
        type: str
      oidc_token:
        description: A federated token. Defaults to E(AZURE_FEDERATED_TOKEN).
        type: str
      oidc_token_file_path:
        description: A file that holds a federated token. Defaults to E(AZURE_FEDERATED_TOKEN_FILE).
        type: path
      cert_validation_mode:
        description: Whether to verify certificates. Defaults to E(AZURE_CERT_VALIDATION_MODE).
        type: str
        choices: [validate, ignore]
      cloud_environment:
        description:
          - V(AzureCloud), V(AzureChinaCloud), V(AzureUSGovernment) or a resource manager's URL. Defaults to
            E(AZURE_CLOUD_ENVIRONMENT), then to the cloud of the authority, of the CLI, or of the nodes' region.
        type: str
      adfs_authority_url:
        description: Another sign-in authority. Defaults to E(AZURE_ADFS_AUTHORITY_URL) or E(AZURE_AUTHORITY_HOST).
        type: str
      endpoint:
        description: Another address for the resource manager. Defaults to E(LIFEBOAT_AZURE_ENDPOINT).
        type: str
      ca_bundle:
        description: The CA file that Azure's endpoints are verified with. Defaults to E(LIFEBOAT_AZURE_CA_BUNDLE).
        type: path
      resource_group:
        description:
          - The group for new snapshots and restored disks, in place of the disk's own. AKS deletes its C(MC_) group
            with the cluster.
        type: str
      disk_resource_group:
        description: The group for restored disks, where it is not that of the snapshots.
        type: str
      disk_type:
        description: The SKU of restored disks, such as V(Premium_LRS), in place of the original's.
        type: str
  tags:
    description:
      - Up to 30 tags for every snapshot and disk that the run makes.
      - On Google Cloud they become labels, in lower case and with C(_) for what a label may not hold.
    type: dict
"""

    TIMEOUT = r"""
options:
  snapshot_timeout:
    description: How many seconds to wait for snapshots to complete, or for a disk to be made from one.
    type: int
    default: 3600
"""

    SNAPSHOT_CLASS = r"""
options:
  snapshot_class:
    description:
      - The VolumeSnapshotClass for its driver's PVs. Unless set, that is the driver's default, else its only one.
      - Naming a cloud driver's class sends that cloud's disks through VolumeSnapshots too, with no cloud credentials.
    type: str
"""

    COPY_IMAGE = r"""
options:
  copy_image:
    description:
      - The image of the pod that copies the files of a hostPath, local or NFS PV. It needs C(sh) and GNU's tar,
        coreutils and findutils.
      - Unless set, that is the image which made the copy, and for a new one C(debian:12-slim).
    type: str
"""

    NAMING = r"""
options:
  snapshot_name:
    description:
      - A name to give the snapshots, or to find them by. Any text up to 128 characters; letter case does not matter.
      - A name means one checkpoint of a namespace. To find one, its ID works too, and so does a snapshot's.
    type: str
  snapshot_reuse_minutes:
    description:
      - A snapshot or checkpoint of the same disks serves if it is at most this old. V(0) reuses none.
      - A checkpoint without a name serves only while its Secrets and objects are unchanged too.
    type: int
    default: 15
"""
