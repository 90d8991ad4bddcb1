from souls.roster.warden.findings import _wide


def subjects(**caps):
    return {finding.subject for finding in _wide({"soul": "coder", "caps": caps, "approve": []})}


def test_warden_reports_a_wide_grant_of_network_as_it_does_one_of_web():
    assert subjects(network=["git.example.org", "POST git.example.org/me/*", "GET example.org/*"]) == set()
    assert subjects(network=["GET */docs/*"], web=["* example.org/*"]) == {
        "coder any host by network",
        "coder any write",
    }
    assert subjects(network=["example.org"], files={"wiki": "ro"}) == {"coder leak"}
