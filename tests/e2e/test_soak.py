import json

import pytest


@pytest.mark.open_loop
def test_a_minute_of_bursts_through_every_kind_of_fault_keeps_every_promise(cli, docker):
    result = cli("soak", "--duration", "1m", "--out", "out")
    soak = json.loads((cli.folder / "out/soak.json").read_text())
    assert soak["passes"] and "None ran twice" in result.stdout
    assert len({it["fault"].split()[0] for it in soak["faults"]}) == 5
    assert {len(rounds) for rounds in soak["usage"].values()} == {3}
