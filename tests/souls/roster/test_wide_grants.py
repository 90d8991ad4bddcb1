from souls.roster.warden.findings import _wide


def subjects(**caps):
    return {finding.subject for finding in _wide({"soul": "coder", "caps": caps, "approve": []})}


def test_warden_reports_a_wide_grant_of_network_as_it_does_one_of_web():
    assert subjects(network=["git.example.org", "POST git.example.org/me/*", "GET example.org/*"]) == set()
    assert subjects(network=["GET */docs/*"], web=["* example.org/*"]) == {"coder any write"}


def test_warden_reports_only_the_ways_out_that_the_labels_leave_open():
    assert subjects(web=["*"], network=["example.org"], files={"wiki": "ro"}) == set()
    assert subjects(trusted=["git.example.org"]) == {"coder"}
    assert subjects(trusted=["*"]) == subjects(trusted=["@beta", "nostr"]) == {"coder leak"}
