from nnhal.client.vts.harness.rules import Rules
from tools.known_failures import rules

OUTCOMES = {
    "1.0/execute/add/async": "failed",
    "1.2/execute/add/sync": "failed",
    "1.2/execute/add_2/sync": "passed",
    "1.2/execute/mul.1/sync": "failed",
    "1.2/execute/mul.1/burst": "passed",
    "1.2/execute/pad_float32/sync": "failed",
    "1.2/dynamic-shape/pad_float32/unspecified/sync": "failed",
    "1.2/dynamic-shape/pad_float32/insufficient/sync": "passed",
    "1.2/sweep/pad_quant8_1/sync": "failed",
    "1.2/sweep/pad_quant8_10/sync": "passed",
    "1.2/basic/name": "failed",
}


def test_the_rules_match_just_the_failures(tmp_path):
    results = [{"id": k, "outcome": v, "target": "1.0"} for k, v in OUTCOMES.items()]
    lines = list(rules({"results": results}))
    (path := tmp_path / "rules.txt").write_text("\n".join(lines))
    listed = [test for test in OUTCOMES if Rules(path).first_match(test)]
    assert (len(lines), listed) == (4, [k for k, v in OUTCOMES.items() if v == "failed"])


def test_a_rule_has_the_level_of_its_cases():
    targets = {"1.3/execute/add_int8/sync": "1.3", "1.3/execute/add_float16/sync": "1.3 compat 1.2"}
    results = [{"id": k, "outcome": "failed", "target": v} for k, v in targets.items()]
    assert list(rules({"results": results})) == [
        "[^/]+/execute/add_float16/[^/]+,29",
        "[^/]+/execute/add_int8/[^/]+,30",
    ]
