"""A role's links, each in a process of its own as under Ansible, so that a kill can fall between two."""

from role_links import links_of


class Chain:
    """Stands in for one `forks.Process`."""

    def __init__(self, role, options, prepare):
        self._links, self._prepare = list(links_of(role, options)), prepare
        self._process, self._killed = None, False
        self.between_links = lambda ended: None

    def start(self):
        return self

    def kill(self):
        self._killed = True
        self._process.kill()

    def wait(self):
        result = None
        for position, (module, options) in enumerate(self._links):
            if position:
                self.between_links(self._links[position - 1][0])
            if self._killed:
                return None
            self._process = self._prepare(module, {**options, "continues": result})
            result = self._process.start().wait()
            if result is None or result.get("crashed"):
                return result
        return {**result, "changed": result["link"]["changed"]}
