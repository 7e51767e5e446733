"""One region of moto's EC2, private to one simulator. Importing moto takes seconds, so this module is loaded late."""

from moto.core.exceptions import ServiceException
from moto.ec2.models import EC2Backend
from moto.ec2.models.availability_zones_and_regions import Zone

from ..model import ApiError
from .wire import ACCOUNT

# moto does not know these yet; they follow the rules of their elders.
_ELDER_TYPES = {"gp3a": "gp3", "io2a": "io2"}


class MotoRegion(EC2Backend):
    def __init__(self, region):
        self._local_zones = []
        super().__init__(region, ACCOUNT)
        self.default_kms_key_id = f"arn:aws:kms:{region}:{ACCOUNT}:key/00000000-0000-4000-8000-0000000000eb"

    def _load_amis(self):
        """The stock images would bring over a thousand snapshots."""

    def create_default_vpc(self):
        """No network is needed."""

    def all_zones(self):
        return [*self.zones.get(self.region_name, ()), *self._local_zones]

    def add_zone(self, name):
        if name not in (zone.name for zone in self.all_zones()):
            self._local_zones.append(Zone(name=name, region_name=self.region_name, zone_id=f"{name}-az1"))

    def new_volume(self, zone, params):
        kind = params.get("VolumeType", "gp2")
        try:
            return self.create_volume(
                size=params.get("Size"),
                zone_name=zone,
                snapshot_id=params.get("SnapshotId") or None,
                encrypted=params.get("Encrypted", False),
                kms_key_id=params.get("KmsKeyId"),
                volume_type=_ELDER_TYPES.get(kind, kind),
                iops=params.get("Iops"),
                throughput=params.get("Throughput"),
                multi_attach_enabled=params.get("MultiAttachEnabled"),
            )
        except ServiceException as error:
            raise ApiError(400, error.code, error.message) from error

    def get_zone_by_name(self, name):
        return next((zone for zone in self.all_zones() if zone.name == name), None)
