"""The rule language against the real oslo.policy, and policy files."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oslo_config import cfg
from oslo_policy import policy as oslo

from moorage.auth import policy, rule_language
from moorage.model.errors import MoorageError
from moorage.model.identity import Caller

CHECKS = st.sampled_from(
    [
        *("@", "!", "role:member", "role:Admin", "role:%(role)s", "roles:member", "rule:inner", "is_admin:True"),
        *("project_id:%(project_id)s", "user_id:%(missing)s", "missing:x", "'a':%(project_id)s", "True:%(public)s"),
    ]
)
RULES = st.recursive(
    CHECKS,
    lambda inner: (
        st.builds("not {}".format, inner)
        | st.builds("({})".format, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or", "AND", "Or"]), inner)
    ),
    max_leaves=6,
)
MEMBER = Caller(user_id="u", project_id="a", roles=frozenset({"member"}))


@settings(max_examples=300)
@given(RULES, st.frozensets(st.sampled_from(["member", "admin"])), st.sampled_from("ab"), st.booleans())
def test_a_rule_means_what_it_means_to_oslo_policy(text, roles, project, flag):
    texts = {"rule": text, "inner": "role:member"}
    target = {"project_id": project, "public": flag, "role": "admin"}
    credentials = {"user_id": "u", "project_id": "a", "is_admin": flag, "roles": roles}
    theirs = oslo.Enforcer(cfg.ConfigOpts(), rules=oslo.Rules.from_dict(texts), use_conf=False)
    rules = {name: rule_language.parse(item) for name, item in texts.items()}
    assert rules["rule"].check(rule_language.Inputs(credentials, target, rules)) == bool(
        theirs.enforce("rule", target, credentials | {"roles": list(roles)})
    )


@given(st.lists(CHECKS | st.sampled_from(["(", ")", "and", "or", "not", "x", ":", "http://x"]), max_size=6))
def test_any_words_make_a_rule_or_a_value_error(words):
    try:
        rule = rule_language.parse(" ".join(words))
    except ValueError:
        return
    inputs = rule_language.Inputs(vars(MEMBER), {}, {"inner": rule_language.parse("@")})
    assert rule.check(inputs) in (True, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"cluster:get": "rule:nothing"', "refers to nothing, which is not defined"),
        ('"context_is_admin": "rule:cluster:get"', "in a circle"),
        ('"cluster:get": !', "line 1 is empty"),
        ('"cluster:get":', "line 1 is empty"),
        ('"cluster:get": [["role:a"]]', "one line of text"),
        ('"cluster:get": "https://example.org/ask"', "call a URL"),
        ("- a list", "must be a map"),
        ('"cluster:get": "open', "Cannot use the policy"),
    ],
)
def test_a_file_that_cannot_work_is_refused(tmp_path, text, cause):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(MoorageError, match=cause):
        policy.load(tmp_path / "policy.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['# A note\r\n"cluster:create": "!"\r\n', '{"cluster:create": "!"}'])
def test_a_file_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "policy.yaml").write_bytes(text.encode(encoding))
    loaded = policy.load(tmp_path / "policy.yaml")
    assert (loaded.allows(MEMBER, "cluster:create"), loaded.allows(MEMBER, "cluster:delete")) == (False, True)
