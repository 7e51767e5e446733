"""Each vendor's own SDK, pointed at a simulator by nothing but that simulator's variables. SDK retries are off."""

from .aws.wire import session


def boto3_client(env, service="ec2", region=None):
    import botocore.config

    return session().create_client(
        service,
        region_name=region or env["AWS_REGION"],
        endpoint_url=env["AWS_ENDPOINT_URL_STS" if service == "sts" else "AWS_URL"],
        aws_access_key_id=env["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=env["AWS_SECRET_ACCESS_KEY"],
        config=botocore.config.Config(retries={"total_max_attempts": 1}, max_pool_connections=50),
    )


def compute_client(env, name):
    """A client of `compute_v1`, such as "Disks". Never call `result()` on its operations: that ignores the endpoint."""
    from google.cloud import compute_v1

    options = {"api_endpoint": env["LIFEBOAT_GCP_ENDPOINT"]}
    return getattr(compute_v1, f"{name}Client")(credentials=google_credentials(env), client_options=options)


def google_credentials(env):
    from google.oauth2 import credentials, service_account

    if env["GCP_AUTH_KIND"] == "accesstoken":
        return credentials.Credentials(env["GCP_ACCESS_TOKEN"])
    scopes = ["https://www.googleapis.com/auth/compute"]
    return service_account.Credentials.from_service_account_file(env["GCP_SERVICE_ACCOUNT_FILE"], scopes=scopes)


def azure_client(env):
    from azure.identity import ClientSecretCredential
    from azure.mgmt.compute import ComputeManagementClient

    transport = {"connection_verify": env["LIFEBOAT_AZURE_CA_BUNDLE"], "retry_total": 0}
    credential = ClientSecretCredential(
        env["AZURE_TENANT"],
        env["AZURE_CLIENT_ID"],
        env["AZURE_SECRET"],
        authority=env["AZURE_AUTHORITY_HOST"],
        disable_instance_discovery=True,
        **transport,
    )
    endpoint = env["LIFEBOAT_AZURE_ENDPOINT"]
    return ComputeManagementClient(
        credential, env["AZURE_SUBSCRIPTION_ID"], base_url=endpoint, polling_interval=0.01, **transport
    )
