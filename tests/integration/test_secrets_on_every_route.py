"""No credential reaches the output, a report or the system log, however a module is run and by whichever Ansible."""

import json
import os
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from echoing import MARK, echoing_server, encoded, kubeconfig, leaks, system_log
from project import prepared

from lab.playbooks import Run

SECRETS = {
    "token": "dummy-Kubeconfig-token-1",
    "key": "dummy-Client-key-2",
    "api_key": "dummy-Api-key-3",
    "proxy": "dummy/Proxy+password-4",
    "aws": "dummy-Aws-secret-5",
    "rejected": "dummy-Rejected-secret-6",
}
CANARY = "dummy-Canary-7"
# Stands in for sudo, and changes no user.
SUDO = '#!/bin/sh\nwhile [ "$1" != /bin/sh ]; do shift; done\nexec "$@"\n'
EVERY_ROUTE = ("fork", "new_python", "delegated", "other_python", "become", "async")
# The last three differ from `delegated` only in how Ansible starts the same packed module.
ROUTES = {"ansible-newest": EVERY_ROUTE, "bare": EVERY_ROUTE[:3], "ansible-2.16": EVERY_ROUTE[:3]}
VERSIONS = {"ansible-newest": "2.22", "bare": "2.19", "ansible-2.16": "2.16"}


def keywords(route, python, folder):
    become = {"ansible_become_exe": str(folder / "sudo")}
    return {
        "fork": {},
        "new_python": {"environment": {"PYTHONUNBUFFERED": "1"}},
        "delegated": {"delegate_to": "localhost", "vars": {"ansible_python_interpreter": str(python)}},
        "other_python": {"vars": {"ansible_python_interpreter": sys.executable}},
        "become": {"become": True, "vars": become},
        "async": {"async": 300, "poll": 1, "vars": {"ansible_async_dir": str(folder / "async")}},
    }[route]


def tasks_for(route, how, server, folder):
    options = {
        "kubeconfig": kubeconfig(server, {"token": SECRETS["token"], "client-key-data": encoded(SECRETS["key"])}),
        "api_key": SECRETS["api_key"],
        "proxy": server.replace("//", f"//dana:{quote(SECRETS['proxy'], safe='')}@"),
        "aws": {"access_key": "id", "secret_key": SECRETS["aws"]},
    }
    # Ansible's error quotes a value that should have been a dictionary.
    rejected = options | {"aws": [[SECRETS["rejected"]]]}
    report = {"result": "{{ " + f"by_{route}" + " }}", "path": f"{folder}/report-{route}." + "{{ item }}"}
    return [
        {"lifeboat.k8s.k8s_recovery_info": options, "register": f"by_{route}", "ignore_errors": True, **how},
        {"lifeboat.k8s.report": report, "loop": ["json", "md", "html"]},
        {"lifeboat.k8s.k8s_recovery_info": rejected, "register": f"rejected_{route}", "ignore_errors": True, **how},
    ]


@pytest.fixture(scope="module", params=ROUTES)
def ran(request, tmp_path_factory):
    folder, programs = tmp_path_factory.mktemp("routes"), prepared(request.param).resolve() / "bin"
    (folder / "sudo").write_text(SUDO)
    (folder / "sudo").chmod(0o755)
    log, env = system_log(folder)
    env |= {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "ANSIBLE_LOG_PATH": folder / "ansible.log",
        "ANSIBLE_SHOW_CUSTOM_STATS": "1",
        "ANSIBLE_BECOME_ALLOW_SAME_USER": "1",
        "ANSIBLE_DISPLAY_TRACEBACK": "always",
    }
    with echoing_server(" ".join(f"{each} {encoded(each)}" for each in list(SECRETS.values())[:-1])) as server:
        tasks = [{"ansible.builtin.ping": {"data": CANARY}}]
        for route in ROUTES[request.param]:
            tasks += tasks_for(route, keywords(route, programs / "python", folder), server, folder)
        (play := folder / "play.yml").write_text(
            json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}])
        )
        run = Run(folder, play, ["-vvvv", "--diff"], env, {}).wait().succeeded()
    assert f"[core {VERSIONS[request.param]}." in run.stdout
    run.routes, run.folder, run.system_log = ROUTES[request.param], folder, log.read_text()
    return run


def test_the_output_has_no_secret(ran):
    for route in ran.routes:
        assert MARK in ran[f"by_{route}"]["msg"], route
        assert "in the sub parameter field 'aws' must" in ran[f"rejected_{route}"]["msg"], route
    assert leaks(SECRETS.values(), ran.stdout) == []
    assert leaks(SECRETS.values(), (ran.folder / "ansible.log").read_text()) == []
    assert leaks(SECRETS.values(), json.dumps(ran.results)) == []


def test_no_report_has_a_secret(ran):
    reports = {path.name: path.read_text() for path in ran.folder.glob("report-*")}
    assert len(reports) == 3 * len(ran.routes)
    assert [name for name, text in reports.items() if MARK not in text] == []
    assert [name for name, text in reports.items() if leaks(SECRETS.values(), text)] == []


def test_the_system_log_has_no_secret(ran):
    # A fork does not log.
    assert ran.system_log.count("journal_namespace=lifeboat-system") == len(ran.routes) - 1
    assert leaks(SECRETS.values(), ran.system_log) == []


def test_a_module_that_masks_nothing_is_caught(ran):
    assert leaks([CANARY], ran.system_log) == leaks([CANARY], ran.stdout) == [CANARY]


def test_each_route_was_taken_and_nothing_is_deprecated(ran):
    started = [line for line in ran.stdout.splitlines() if " EXEC " in line and "AnsiballZ_k8s_recovery_info" in line]
    started = [line for line in started if "chmod" not in line]
    assert len(started) == 2 * (len(ran.routes) - 2)
    if "become" in ran.routes:
        for sign in (f"{ran.folder}/sudo", "async_wrapper", str(Path(sys.executable))):
            assert any(sign in line for line in started), sign
    assert "DEPRECATION" not in ran.stdout
