import resource

import pytest

from pcctool.runtime import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/7", {"jobs/7/memory.max": "max\n", "jobs/memory.max": "5000\n"}),
        ("0::/", {"memory.max": "5000\n"}),
        ("5:cpu,cpuacct:/a\n4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": "5000\n"}),
    ],
)
def test_a_cgroup_limits_memory(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.memory_limit() == 5000


def test_ulimit_limits_memory(monkeypatch):
    assert memory.memory_limit() > 10**8
    monkeypatch.setattr(resource, "getrlimit", lambda _: (7000, resource.RLIM_INFINITY))
    assert memory.memory_limit() == 7000
