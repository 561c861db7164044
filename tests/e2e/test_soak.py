"""`testbed soak`, on real containers."""

import json


def test_every_protocol_survives_every_kind_of_fault(cli, docker):
    result = cli("soak", "--duration", "32s", "--every", "4s", "--out", "out")
    assert "None ran twice" in result.stdout
    soak = json.loads((cli.folder / "out/soak.json").read_text())
    assert soak["passes"]
    actions = {fault["fault"].split()[0] for fault in soak["faults"]}
    assert len(actions) == 6
    assert {len(rounds) for rounds in soak["usage"].values()} == {4}
    assert soak["restarts"]["injected"] == 2
    assert soak["restarts"]["from_outside"] == 1
