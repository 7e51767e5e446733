"""A stand-in for the part of AWX's API that awx/setup.yml and a launch use. It follows the source of AWX 24.6.1."""

import hashlib
import itertools
import json
import os
import re
from pathlib import Path

import yaml

# What AWX takes for a playbook, and the folders that it skips: main/utils/ansible.py. Git has no `build`.
PLAYBOOK = re.compile(r"^\s*-?\s*(hosts|(ansible\.builtin\.)?(include|import_playbook)):", re.MULTILINE)
SKIPPED = {"roles", "tasks", "group_vars", "host_vars", "build"}
DEFAULTS = {
    "credentials": {"organization": None, "kind": "kubernetes_bearer_token"},
    "inventories": {"kind": ""},
    "projects": {"scm_revision": "", "scm_branch": ""},
    "job_templates": {"extra_vars": "", "inventory": None},
    "workflow_job_templates": {"extra_vars": ""},
    "schedules": {"enabled": True},
}
# Within what a name must be unique. That of an execution environment is unique in all of AWX.
NAME_SCOPES = {"execution_environments": None, "schedules": "unified_job_template"}
NAME_SCOPES |= dict.fromkeys(("projects", "inventories", "job_templates", "workflow_job_templates"), "organization")
# The lists below an object's URL, as in api/urls/. An approval's template has none of them.
LISTS = {
    "organizations": {"galaxy_credentials"},
    "job_templates": {"credentials"},
    "workflow_job_template_nodes": {"success_nodes", "failure_nodes", "always_nodes"},
}
TEMPLATES = ("job_templates", "workflow_job_templates", "projects", "workflow_approval_templates")
ANSWER_TYPES = {"text": str, "textarea": str, "integer": int, "multiplechoice": str}


class Rejected(Exception):
    def __init__(self, status, body):
        super().__init__(status, body)
        self.status, self.body = status, body


class Awx:
    def __init__(self):
        self.items = {}
        # By URL: the folder that stands for the newest commit there. A sync of any other URL fails.
        self.repositories = {}
        self._ids = itertools.count(1)

    def add(self, endpoint, **fields):
        number = next(self._ids)
        item = {"id": number, "endpoint": endpoint, "url": f"/api/v2/{endpoint}/{number}/"}
        item |= {"type": endpoint.removesuffix("s"), **DEFAULTS.get(endpoint, {})}
        self.items[number] = item | {name: [] for name in LISTS.get(endpoint, ())} | fields
        return self.items[number]

    def find(self, endpoint, **query):
        endpoints = TEMPLATES if endpoint == "unified_job_templates" else (endpoint,)
        found = [item for item in self.items.values() if item["endpoint"] in endpoints]
        alternatives = {key[4:]: query.pop(key) for key in list(query) if key.startswith("or__")}
        if alternatives:
            found = [item for item in found if any(self._has(item, *each) for each in alternatives.items())]
        return [item for item in found if all(self._has(item, *each) for each in query.items())]

    def one(self, endpoint, **query):
        [found] = self.find(endpoint, **query)
        return found

    def launch(self, template, **given):
        """The variables of the job, and those that were dropped: main/models/mixins.py."""
        questions = template["survey_spec"]["spec"] if template.get("survey_enabled") else []
        if errors := [error for question in questions if (error := objection(question, given))]:
            raise Rejected(400, {"variables_needed_to_start": errors})
        asked = {question["variable"] for question in questions}
        accepted = {name: given[name] for name in given if name in asked or template.get("ask_variables_on_launch")}
        dropped = {name: given[name] for name in given if name not in accepted}
        if dropped and template["endpoint"] == "workflow_job_templates":
            raise Rejected(400, {"extra_vars": f"Variables {', '.join(dropped)} are not allowed on launch."})
        defaults = {question["variable"]: question["default"] for question in questions if "default" in question}
        return (yaml.safe_load(template["extra_vars"]) or {}) | defaults | accepted, dropped

    def answer(self, method, path, query, body):
        """The status and the body of the reply. Raises Rejected."""
        endpoint, number, part = [*path.strip("/").split("/")[2:], "", ""][:3]
        if not number:
            if method == "GET":
                return 200, self._page(self.find(endpoint, **query))
            self._validate(endpoint, {}, body)
            return 201, self._saved(self.add(endpoint, **body), {})
        item = self.items[int(number)]
        if part:
            return self._answer_below(method, item, part, body)
        if method == "PATCH":
            before = dict(item)
            self._validate(endpoint, item, item | body)
            item.update(body)
            return 200, self._saved(item, before)
        return 200, self._shown(item)

    def _answer_below(self, method, item, part, body):
        if part in LISTS.get(item["endpoint"], ()):
            if method == "GET":
                return 200, self._page([self.items[each] for each in item[part]])
            (item[part].remove if body.get("disassociate") else item[part].append)(body["id"])
            return 204, None
        match item["endpoint"], part, method:
            case "job_templates" | "workflow_job_templates", "survey_spec", "GET":
                return 200, item.get("survey_spec", {})
            case "job_templates" | "workflow_job_templates", "survey_spec", "POST":
                validate_survey(body)
                item["survey_spec"] = body
                return 200, None
            case "projects", "playbooks", "GET":
                return 200, item.get("playbook_files", [])
            case "projects", "update", "POST":
                return 202, self._shown(self._sync(item))
            case "workflow_job_template_nodes", "create_approval_template", "POST":
                approval = self.add("workflow_approval_templates", **body)
                item["unified_job_template"] = approval["id"]
                return 201, self._shown(approval)
        raise Rejected(404, {"detail": "The requested resource could not be found."})

    def _has(self, item, key, wanted):
        field, _, rest = key.partition("__")
        if rest == "startswith":
            return item[field].startswith(wanted)
        if rest:
            return item.get(field) is not None and self._has(self.items[item[field]], rest, wanted)
        return str(item.get(field)) == str(wanted)

    def _validate(self, endpoint, old, new):
        """As in api/serializers.py."""
        if endpoint in NAME_SCOPES:
            scope = {NAME_SCOPES[endpoint]: new.get(NAME_SCOPES[endpoint])} if NAME_SCOPES[endpoint] else {}
            if any(other is not old for other in self.find(endpoint, name=new["name"], **scope)):
                raise Rejected(400, {"name": ["An object with this Name already exists."]})
        if endpoint == "execution_environments" and old and new["organization"] != old["organization"]:
            raise Rejected(400, {"organization": ["Cannot change the organization of an execution environment"]})
        if endpoint == "job_templates":
            if new["playbook"] not in self.items[new["project"]].get("playbook_files", []):
                raise Rejected(400, {"playbook": ["Playbook not found for project."]})
            if not new.get("inventory"):
                raise Rejected(400, {"inventory": ["You must either set a default value or ask to prompt on launch."]})

    def _saved(self, item, before):
        """A project is synced when it is new or its source has changed, and not otherwise: main/models/projects.py."""
        shown = self._shown(item)
        if item["endpoint"] == "projects" and any(item[key] != before.get(key) for key in ("scm_url", "scm_branch")):
            shown["summary_fields"]["current_update"] = {"id": self._sync(item)["id"]}
        return shown

    def _sync(self, project):
        folder = self.repositories.get(project["scm_url"])
        if folder:
            project["playbook_files"] = playbooks_in(folder)
            project["scm_revision"] = hashlib.sha256(json.dumps(project["playbook_files"]).encode()).hexdigest()
        result = {"status": "successful" if folder else "failed", "failed": not folder, "finished": True}
        return self.add("project_updates", scm_revision=project["scm_revision"], **result)

    def _shown(self, item):
        related = {part: f"{item['url']}{part}/" for part in ("survey_spec", "update")}
        if item.get("unified_job_template"):
            related["unified_job_template"] = self.items[item["unified_job_template"]]["url"]
        summary = {}
        if item["endpoint"] == "job_templates":
            summary["credentials"] = [self.items[each] for each in item["credentials"]]
            if item["inventory"]:
                summary["inventory"] = self.items[item["inventory"]]
        return item | {"related": related, "summary_fields": summary}

    def _page(self, items):
        return {"count": len(items), "next": None, "results": [self._shown(item) for item in items]}


def playbooks_in(folder):
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in SKIPPED and not name.startswith(".")]
        for path in (Path(parent, name) for name in files):
            if path.suffix in (".yml", ".yaml") and PLAYBOOK.search(path.read_text()):
                found.append(str(path.relative_to(folder)))
    return sorted(found)


def validate_survey(survey):
    """As in JobTemplateSurveySpec of api/views."""
    seen = set()
    for question in survey["spec"]:
        fields = {"type": str, "question_name": str, "variable": str, "required": bool}
        is_whole = all(isinstance(question.get(field), kind) for field, kind in fields.items())
        if not is_whole or question["variable"] in seen or question["type"] not in ANSWER_TYPES:
            raise Rejected(400, {"error": f"Not a valid question: {question}"})
        if "default" in question and (error := objection(question, {question["variable"]: question["default"]})):
            raise Rejected(400, {"error": error})
        seen.add(question["variable"])


def objection(question, given):
    """Why a launch with these variables fails at this question, if it does. A default does not count as an answer."""
    name = question["variable"]
    if name not in given:
        return f"'{name}' value missing" if question["required"] else None
    value = given[name]
    if type(value) is not ANSWER_TYPES[question["type"]] or value not in question.get("choices", [value]):
        return f"Value {value} for '{name}' is not of the expected kind."
    size = len(value) if isinstance(value, str) else value
    if not question.get("min", size) <= size <= question.get("max", size):
        return f"'{name}' value {value} is too small or too large."
    return None
