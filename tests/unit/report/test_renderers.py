"""The console summary, Markdown and HTML, from results made by hand."""

import shlex
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from ansible_collections.lifeboat.k8s.plugins.module_utils._command import Command
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine import report as engine
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.report import console, document, markdown, page
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.report.artifacts import artifacts
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.report.text import printable

CLUSTER = {"name": "prod", "context": "prod", "server": "https://127.0.0.1:6443", "uid": "u", "version": "v1.34.3"}
HOSTILE = [
    "<script>alert(1)</script><img src=x onerror=alert(1)>",
    '"><b a="',
    "[click](https://example.com) ![x](y) <https://example.com> https://example.com www.example.com",
    "a | b **bold** _slant_ ~~gone~~ `code` &amp; \\",
    "# heading\n\n- item\n```\n",
    "{{ 6 * 7 }} {% raw %}",
    "\x1b[2J\x1b]0;title\x07\r\u202eevil\x9b",
]


def report(check_mode=False, **fields):
    return document.from_result({"format": 1, "cluster": CLUSTER, "succeeded": True, **fields}, check_mode=check_mode)


def item(name, detail="", kind="PersistentVolume", namespace="", **more):
    return {"kind": kind, "namespace": namespace, "name": name, "detail": detail, **more}


def finding(name, severity="critical", code="pv_terminating", detail="It is being deleted.", next="", **more):
    return item(name, detail, code=code, severity=severity, next=next, **more)


def action(name, status="done", detail="Set the policy to Retain", stage="Retain"):
    return item(name, detail, stage=stage, action="retain", status=status)


def link(name, state="Bound", broken=False):
    return {"name": name, "state": state, "broken": broken}


def chain(claim, volume, user="StatefulSet db", disk="vol-1"):
    return {
        "workloads": [link(user, "1 Running")],
        "claim": link(claim),
        "volume": link(volume, "Terminating", broken=True),
        "disk": link(disk, "present") | {"cloud": "aws"},
        "snapshot": link(disk, "ready"),
    }


def deleted_volumes(count, prefix="data"):
    claims = {f"pv-{n}": f"shop/{prefix}-{n}" for n in range(count)}
    return report(
        findings=[finding(volume, next=str(Command("recover", claims=claim))) for volume, claim in claims.items()],
        chains=[chain(claim, volume) for volume, claim in claims.items()],
        examined={"volumes": count},
    )


def filled_with(text):
    """A report with this text wherever the cluster's or a cloud's text can be."""
    findings = [finding(text, detail=text, next=text), finding("other", "advice", "delete_policy", text, text)]
    return report(
        cluster=dict.fromkeys(CLUSTER, text),
        findings=[*findings, finding("third", "error", next=str(Command("recover", volumes=text)))],
        chains=[chain(text, text, text, text)],
        actions=[action(text, "failed", text, text), action(text, "done", text, text)],
        refusals=[item(text, text, kind=text, namespace=text, next=text)],
        **{key: [text] for key in ("notes", "errors", "unseen")},
    )


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, attrs))

    def handle_data(self, data):
        self.text += data


def markdown_as_html(report):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown.render(report))


def test_the_constants_are_the_engines():
    assert (document.FORMAT, document.SEVERITIES) == (engine.FORMAT, engine.SEVERITIES)


@pytest.mark.parametrize("render", [page.render, markdown_as_html])
@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_adds_no_markup_and_is_shown(render, text):
    hostile = Page(render(filled_with(text)))
    assert hostile.tags == Page(render(filled_with("plain"))).tags
    assert hostile.text.count(printable(text).strip()) >= 15


@pytest.mark.parametrize("render", [console.render, markdown.render, page.render])
@pytest.mark.parametrize("text", HOSTILE)
def test_no_control_character_gets_through(render, text):
    assert render(filled_with(text)).replace("\n", "").isprintable()


def test_the_page_marks_only_the_broken_link_and_fetches_nothing():
    tags = Page(page.render(deleted_volumes(1))).tags
    links = [value for _, attrs in tags for _, value in attrs if value.startswith("link")]
    assert links == ["link", "link", "link broken", "link", "link"]
    assert not [tag for tag, attrs in tags if tag in ("script", "link") or {"src", "href"} & dict(attrs).keys()]


def test_the_cluster_comes_first_and_then_the_most_urgent():
    findings = [finding("c", "advice", "delete_policy"), finding("b", "warning", "pv_released"), finding("a")]
    lines = console.render(report(findings=findings)).splitlines()
    assert lines[0] == "Cluster prod (https://127.0.0.1:6443, v1.34.3)"
    assert [line.split()[0] for line in lines[2:] if line[:1].isupper()] == ["CRITICAL", "WARNING", "ADVICE"]


def test_a_claim_has_one_row_and_its_group_one_command():
    lines = console.render(deleted_volumes(2)).splitlines()
    assert [line.split() for line in lines if line.startswith("  shop/data-1")] == [
        ["shop/data-1", "volume", "Terminating", "StatefulSet", "db", "vol-1"]
    ]
    assert lines[-1] == "  Next: ansible-playbook lifeboat.k8s.recover -e lifeboat_claims=shop/data-0,shop/data-1"


def test_a_thousand_volumes_fit_on_a_screen_and_the_files_hold_them_all():
    many = deleted_volumes(1000) | {"actions": [action(f"pv-{n}") for n in range(1000)]}
    text = console.render(many)
    assert len(text.splitlines()) < 35
    assert "... and 990 more" in text
    assert "Next: ansible-playbook lifeboat.k8s.recover -e lifeboat_namespaces=shop\n" in text
    assert "selects whole namespaces" in text
    assert all("shop/data-999" in render(many) for render in (markdown.render, page.render))


def test_commands_with_different_consents_are_not_merged():
    commands = [
        str(Command("recover", claims="a/b")),
        str(Command("recover", claims="a/c", allow_downtime=True)),
    ]
    text = console.render(report(findings=[finding(str(n), next=command) for n, command in enumerate(commands)]))
    assert [line.removeprefix("  Next: ") for line in text.splitlines() if "Next:" in line] == commands


def test_lines_fit_100_columns_but_commands_and_names_stay_whole():
    command = str(Command("move", claims="shop/" + "x" * 60, to_zone="it's  a zone"))
    kubectl = "kubectl -n lifeboat-system get configmap " + "y" * 70 + " -o yaml"
    prose = "Some words that go on. " * 9
    long = deleted_volumes(3, prefix="d" * 70) | {"notes": [f"{prose} Run {command}. {prose} `{kubectl}`, {prose}"]}
    lines = console.render(long).splitlines()
    too_long = [line.strip() for line in lines if len(line) > 100]
    assert too_long[1:] == [f"{command}.", f"`{kubectl}`,"]
    assert shlex.split(too_long[0])[-1].count("d" * 70) == 3


def test_refusals_with_one_cause_are_told_once():
    refusals = [
        item(f"c{n}", "Pods must stop.", next=str(Command("recover", claims=f"a/c{n}", allow_downtime=True)))
        for n in range(3)
    ]
    refused = report(refusals=refusals, succeeded=False)
    text = console.render(refused)
    assert text.count("Pods must stop.") == 1
    assert "-e lifeboat_claims=a/c0,a/c1,a/c2 -e lifeboat_allow_downtime=true" in text
    assert document.failure(refused) == "Refused: volume c0, volume c1, volume c2. The report above says why."


def test_a_blind_diagnosis_does_not_call_the_cluster_healthy():
    assert "No incident found." in console.render(report(examined={"volumes": 0}))
    blind = console.render(report(examined={"volumes": 0}, unseen=["Could not see the volumes."]))
    assert "No incident in what could be seen." in blind
    assert "Could not see the volumes." in blind


def test_a_module_that_died_is_reported_with_its_last_words():
    died = document.from_result({"msg": "MODULE FAILURE", "module_stderr": "a\nMemoryError\n"}, check_mode=False)
    assert document.failure(died) == "MODULE FAILURE MemoryError"
    assert all("MemoryError" in render(died) for render in (console.render, markdown.render, page.render))


def test_work_that_needs_no_cluster_is_not_called_unreachable():
    assert console.render(report(cluster={})).startswith("No cluster was used")


def test_only_a_preview_offers_its_plan_for_approval():
    preview = report(check_mode=True, plan_id="abc", actions=[action("pv", "planned")])
    assert "-e lifeboat_expect_plan=abc" in console.render(preview)
    assert artifacts(preview, "host")["lifeboat_expect_plan"].split() == ["abc"]
    assert artifacts(report(plan_id="abc"), "host")["lifeboat_expect_plan"] == ""


def repaired(policy="Retain", **fields):
    found = chain("shop/data", "pvc-0a1b")
    found["volume"]["policy"] = "Delete"
    now = found | {"volume": link("pvc-0a1b") | {"policy": policy}}
    return report(chains=[found], chains_after=[now], actions=[action("pvc-0a1b")], **fields)


@pytest.mark.parametrize("renderer", [console, markdown, page])
def test_a_step_on_a_volume_names_its_claim(renderer):
    assert "volume pvc-0a1b (claim shop/data)" in renderer.render(repaired())


def test_the_page_draws_the_state_after_a_repair_with_its_policy_and_folds_the_earlier_one():
    after, _, before = page.render(repaired()).partition("<details>")
    assert ("Reclaim policy: Retain" in after, "broken link" in after) == (True, False)
    assert ("Reclaim policy: Delete" in before, "broken link" in before) == (True, True)
    assert "Bound, policy Retain" in markdown.render(repaired())


@pytest.mark.parametrize("renderer", [console, markdown, page])
def test_a_refusal_stands_once_and_says_that_the_data_is_safe_only_where_it_is(renderer):
    cause = "No node fits it."
    refusals = [item("pvc-0a1b", f"{cause} It is left.", next=""), item("pvc-other", f"{cause} It is left.", next="")]
    found = [finding("pvc-0a1b", "error", "affinity_conflict", cause)]
    safe = repaired(refusals=refusals[:1], findings=found, succeeded=False)
    assert (renderer.render(safe) + document.failure(safe)).count(cause) == 1
    assert "The data is safe" in renderer.render(safe)
    assert renderer.render(repaired("Delete", refusals=refusals)).count(cause) == 1
    assert "is safe" not in renderer.render(repaired("Delete", refusals=refusals))
    gone = [finding("pvc-0a1b", code="disk_missing")]
    assert "is safe" not in renderer.render(repaired(refusals=refusals, findings=gone))
