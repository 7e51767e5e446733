"""A second run of awx/setup.yml: the real awx.awx modules, against a stand-in that stores what they send."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml
from project import fresh_environment, output_of, prepared

from lab.environment import ROOT


class Store:
    def __init__(self):
        self.items = []

    def add(self, endpoint, **fields):
        url = f"/api/v2/{endpoint}/{len(self.items)}/"
        item = {"id": len(self.items), "url": url, "type": endpoint, "credentials": [], "scm_revision": "", **fields}
        self.items.append(item | {"related": {"survey_spec": f"{url}survey_spec/"}})
        return self.shown(self.items[-1])

    def named(self, endpoint, name):
        return next(item for item in self.items if (item["type"], item["name"]) == (endpoint, name))

    def shown(self, item):
        summary = {"credentials": [self.items[each] for each in item["credentials"]]}
        if "inventory" in item:
            summary["inventory"] = self.items[item["inventory"]]
        return item | {"summary_fields": summary}

    def answer(self, method, endpoint, number, part, query, body):
        item = self.items[int(number)] if number else None
        if part == "survey_spec":
            return 200, {}
        if method == "PATCH":
            item.update(body)
            return 200, self.shown(item)
        if method == "POST" and part == "credentials":
            (item[part].remove if body.get("disassociate") else item[part].append)(body["id"])
            return 204, None
        if method == "POST":
            return 201, self.add(endpoint, **body)
        kind = endpoint.replace("unified_", "")
        found = [self.items[each] for each in item[part]] if item else [i for i in self.items if i["type"] == kind]
        found = [i for i in found if i["name"].startswith(query.get("name__startswith", ""))]
        found = [self.shown(i) for i in found if query.get("name", i["name"]) == i["name"]]
        return 200, {"count": len(found), "next": None, "results": found}


@pytest.fixture
def awx(tmp_path):
    """The store, with `set_up(*templates, **settings)` to run the playbook against it."""
    store = Store()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            place = [*url.path.strip("/").split("/")[2:], "", ""][:3]
            body = json.loads(self.rfile.read(size) or "{}")
            status, reply = store.answer(self.command, *place, dict(parse_qsl(url.query)), body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"" if reply is None else json.dumps(reply).encode())

        do_POST = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    def set_up(*names, **settings):
        templates = [{"name": name, "description": "", "playbook": "diagnose"} for name in names]
        shipped = yaml.safe_load((ROOT / "awx/definitions.yml").read_text())["awx_job_templates"]
        templates += [template for template in shipped if template["name"] == settings.get("shipped")]
        settings |= {"awx_project_url": "https://example.com/x.git", "awx_image": "lifeboat-ee"}
        settings |= {"awx_job_templates": templates, "awx_workflow": []}
        login = {"CONTROLLER_HOST": f"http://127.0.0.1:{server.server_port}", "CONTROLLER_OAUTH_TOKEN": "none"}
        env = fresh_environment(tmp_path, ANSIBLE_COLLECTIONS_PATH=prepared("awx"), ANSIBLE_PIPELINING=1, **login)
        output_of("ansible-playbook", ROOT / "awx/setup.yml", "-e", json.dumps(settings), cwd=tmp_path, env=env)

    for endpoint, name in [
        ("organizations", "Default"),
        *(("credentials", name) for name in ("prod", "reader", "new")),
    ]:
        store.add(endpoint, name=name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        store.set_up = set_up
        yield store
        server.shutdown()


def aim_of(awx, name):
    """All that decides which cluster a template's jobs work on."""
    template = awx.shown(awx.named("job_templates", f"lifeboat {name}"))
    credentials = [each["name"] for each in template["summary_fields"]["credentials"]]
    return credentials, template["summary_fields"]["inventory"]["name"], json.loads(template["extra_vars"])


def test_a_second_run_keeps_what_it_is_not_told_and_a_new_template_gets_the_same_cluster(awx):
    fleet, daily = {"lifeboat_hosts": "all"}, "DTSTART:20250101T000000Z RRULE:FREQ=DAILY;INTERVAL=1"
    given = {"awx_credentials": ["prod"], "awx_inventory": "fleet", "awx_extra_vars": fleet, "awx_schedule": daily}
    awx.set_up("watch", "recover", **given)
    by_hand = {"credentials": [awx.named("credentials", "reader")["id"]], "extra_vars": "---\nlifeboat_cloud: false\n"}
    awx.named("job_templates", "lifeboat watch").update(by_hand)
    awx.named("execution_environments", "lifeboat")["pull"] = "always"

    awx.set_up("watch", "recover", "added")

    assert aim_of(awx, "recover") == aim_of(awx, "added") == (["prod"], "fleet", fleet)
    assert aim_of(awx, "watch") == (["reader"], "fleet", {"lifeboat_cloud": False})
    assert awx.named("schedules", "lifeboat watch")["rrule"] == daily
    assert awx.named("execution_environments", "lifeboat")["pull"] == "always"
    assert [item["name"] for item in awx.items if item["type"] == "inventories"] == ["fleet"]


@pytest.mark.full
def test_a_second_run_changes_what_it_is_told(awx):
    awx.set_up("watch", awx_credentials=["prod"], awx_extra_vars={"lifeboat_hosts": "all"})
    awx.set_up("watch", awx_credentials="new, reader", awx_inventory="other", awx_extra_vars={})
    assert aim_of(awx, "watch")[1:] == ("other", {})
    assert sorted(aim_of(awx, "watch")[0]) == ["new", "reader"]


@pytest.mark.full
def test_the_nightly_snapshots_stay_as_they_were_turned_on(awx):
    chosen = {"lifeboat_namespaces": ["shop"], "lifeboat_keep_last": 30}
    hourly = "DTSTART:20250101T000000Z RRULE:FREQ=HOURLY;INTERVAL=1"
    awx.set_up("watch", shipped="nightly", awx_credentials=["prod"], awx_nightly=chosen, awx_nightly_schedule=hourly)

    awx.set_up("watch", shipped="nightly", awx_extra_vars={"lifeboat_hosts": "all"})

    schedule = awx.named("schedules", "lifeboat nightly")
    assert (schedule["enabled"], schedule["rrule"]) == (True, hourly)
    assert aim_of(awx, "nightly")[2] == chosen | {"lifeboat_hosts": "all"}
    awx.set_up("watch", shipped="nightly", awx_nightly={"lifeboat_all": True})
    assert aim_of(awx, "nightly")[2] == {"lifeboat_all": True, "lifeboat_keep_last": 7, "lifeboat_hosts": "all"}
