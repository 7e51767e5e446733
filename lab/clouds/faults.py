"""Which requests an injected fault hits. Each cloud's API decides what the fault looks like."""

import json

FAULTS = ("throttle", "deny", "quota", "error", "fail", "drop")
WRITES = ("create_disk", "delete_disk", "create_snapshot", "create_snapshots", "delete_snapshot", "tag")
READS = ("get_disk", "list_disks", "get_snapshot", "list_snapshots", "get_operation", "get_instance")
OPERATIONS = (*WRITES, *READS, "recycle_bin", "token", "other")


class Fault:
    def __init__(self, operation, fault, times, match):
        operations = (operation,) if isinstance(operation, str) else tuple(operation)
        if fault not in FAULTS or not set(operations) <= {"*", *OPERATIONS}:
            raise ValueError(f"Cannot inject {fault!r} into {operation!r}: choose from {FAULTS} and {OPERATIONS}.")
        if fault in ("fail", "quota") and set(operations) <= {*READS, "token"}:
            raise ValueError(f"{fault!r} applies to writes only; a read can be hit by 'error'.")
        self.kind, self._operations, self._times, self._match = fault, operations, times, match

    def end(self):
        self._times = 0

    def strikes(self, request):
        """Whether the request is hit, which uses the fault up once."""
        everything = "*" in self._operations and request.operation != "token"
        if self._times == 0 or not (everything or request.operation in self._operations):
            return False
        if self.kind in ("fail", "quota") and not request.write:
            return False
        if self._match and self._match.lower() not in f"{request.target} {json.dumps(request.params)}".lower():
            return False
        self._times = self._times and self._times - 1
        return True
