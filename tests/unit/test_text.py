import shlex

import pytest
from ansible.parsing.dataloader import DataLoader

from ansible_collections.lifeboat.k8s.plugins.module_utils._command import Command
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.selectors import Selector
from ansible_collections.lifeboat.k8s.plugins.module_utils._text import split_list


@pytest.mark.parametrize("typed", ["a,b", " a , b ,", "a\r\nb\r\n", ["a", " b", "", None], ["a\nb", "a"]])
def test_lists_as_people_type_them(typed):
    assert split_list(typed) == ["a", "b"]


@pytest.mark.parametrize("value", ["two words", "$(reboot); 'x' \"y\"", "{{ 6 * 7 }}", "a\nb"])
def test_a_printed_command_keeps_text_as_text(value):
    words = shlex.split(str(Command("restore", snapshot_name=value)))
    assert words[:3] == ["ansible-playbook", "lifeboat.k8s.restore", "-e"]
    assert [DataLoader().load(word) for word in words[3:]] == [{"lifeboat_snapshot_name": value}]


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("app=db", True),
        ("app == db\r\ntier != gold", True),
        ("app in (web, db), !old", True),
        ("app notin (db)", False),
        ("tier", False),
        ("app=", False),
    ],
)
def test_selectors(text, matches):
    assert Selector.parse(text).matches({"app": "db"}) is matches


@pytest.mark.parametrize("text", ["app: db", "app in db", "=db", "a=b c=d"])
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(BadInput, match="not a label selector"):
        Selector.parse(text)
