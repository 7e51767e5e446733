"""A migration ruined a database on CSI storage. Another tool took VolumeSnapshots of it the night before."""


def stage(lab, namespace):
    snapshots = lab.snapshotter
    snapshot_class = snapshots.add_class(name="lab", default=True)
    claims = lab.statefulset(namespace, "db", replicas=2, storage_class=lab.storage_class(wait_for_consumer=True))
    for claim in claims:
        snapshots.snapshot(claim, f"nightly-{claim.name}", snapshot_class)
    for claim in claims:
        name = f"nightly-{claim.name}"
        lab.api.wait_for("volumesnapshot", name, namespace, lambda each: each.get("status", {}).get("readyToUse"))
        lab.disks.write(claim.pv, "half-migrated rows")
    return f"ansible-playbook lifeboat.k8s.restore -e lifeboat_namespaces={namespace} -e lifeboat_allow_downtime=true"
