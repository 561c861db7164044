"""pip, when it runs on this machine."""

import re
import sys

import pytest

from testbed.invoker.images.pip import install_on_host
from testbed.util.errors import BadInputError


@pytest.mark.slow
def test_requirements_can_read_the_users_variables_but_not_the_token(tmp_path, monkeypatch):
    monkeypatch.setenv("TESTBED_JOIN", "secret")
    monkeypatch.setenv("PROJECT", "mine")
    requirements = {"requirements.txt": b"--no-index\n./${PROJECT}-${TESTBED_JOIN}"}
    with pytest.raises(BadInputError, match=re.escape("mine-${TESTBED_JOIN}")):
        install_on_host(sys.executable, requirements, tmp_path / "venv")
