import os
import random
import resource
import subprocess
import sys
import threading
import warnings
from compression import zstd
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest
from jax.experimental.compilation_cache import compilation_cache

import psro
from psro.config import Devices
from psro.envs import KuhnPoker, MatrixGame, NoTreeError
from psro.envs.store import Store
from psro.running import compilation, hardware, sharing
from psro.running.compilation import entries as cache_entries
from psro.sweeps import pool

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def compiled_once():
    """These tests turn the cache on themselves, and begin from JAX's defaults."""
    before = jax.config.jax_compilation_cache_dir
    compilation_cache.set_cache_dir(None)
    compilation_cache.reset_cache()
    yield
    compilation_cache.set_cache_dir(before)


@pytest.fixture
def launch(monkeypatch):
    """Compiles a function as a new process would, and says whether the cache served it."""
    monkeypatch.delenv(compilation.FOLDER)
    events = []

    def listen(event, **details):
        events.append(event)

    def run():
        with compilation.cached():
            events.clear()
            assert float(jax.jit(lambda x: jnp.square(x) + 1)(3.0)) == 10
        return "/jax/compilation_cache/cache_hits" in events

    jax.monitoring.register_event_listener(listen)
    yield run
    jax.monitoring.unregister_event_listener(listen)


def entries():
    return list(Path("cache/psro/compiled").glob("*/*"))


def test_a_second_launch_hits_and_no_setting_stays_changed(launch):
    before = dict(jax.config.values)
    assert [launch(), launch()] == [False, True]
    assert jax.config.values == before
    jax.jit(lambda x: x - 17)(1.0)
    assert len(entries()) == 1


def test_the_cache_stays_on_until_its_last_user_ends(launch):
    with compilation.cached():
        thread = threading.Thread(target=launch)
        thread.start()
        thread.join()
        jax.jit(lambda x: x - 18)(1.0)
    assert len(entries()) == 2


def overwrite_entry(path, content):
    path.chmod(0o600)
    path.write_bytes(content)
    path.chmod(cache_entries.SEALED_MODE)


@pytest.mark.parametrize("size", [0, 99, -1])
def test_truncated_entry_is_replaced_without_a_warning(launch, size, capfd):
    launch()
    [entry] = entries()
    overwrite_entry(entry, entry.read_bytes()[:size])
    with warnings.catch_warnings(record=True) as shown:
        assert [launch(), launch()] == [False, True]
    assert (shown, capfd.readouterr().err) == ([], "")


def test_entry_with_a_changed_byte_is_never_loaded(launch):
    launch()
    rng = random.Random(0)
    for _ in range(12):
        [entry] = entries()
        content = bytearray(entry.read_bytes())
        original = zstd.decompress(content)
        content[rng.randrange(len(content))] ^= 0xFF
        overwrite_entry(entry, content)
        assert not launch() or zstd.decompress(content) == original  # a frame has padding bits
        assert launch()


def test_other_warnings_are_still_shown():
    with pytest.warns(UserWarning, match="unrelated"), compilation.cached():
        warnings.warn("unrelated", stacklevel=1)


def test_concurrent_processes_fill_one_cache_without_warnings(launch):
    code = """import jax
from psro.running import compilation
hits = []
jax.monitoring.register_event_listener(lambda event: hits.append(event.endswith("cache_hits")))
with compilation.cached():
    assert [int(jax.jit(lambda x: x * n)(3)) for n in range(20)] == list(range(0, 60, 3))
print(sum(hits))"""
    command, pipes = [sys.executable, "-c", code], {"stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL, **pipes) for _ in range(2)]
    assert [(x.communicate()[1], x.returncode) for x in processes] == [("", 0)] * 2
    assert int(subprocess.check_output(command)) == len(entries()) == 20


def test_full_disk_or_unusable_directory_only_disables_the_cache(launch, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))  # a write fails after 50 bytes
    try:
        hits = [launch(), launch()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [*hits, launch(), launch()] == [False, False, False, True]
    Path("file").touch()
    monkeypatch.setenv(compilation.FOLDER, "file/cache")
    assert not launch()


def test_each_kind_of_host_has_a_private_directory(launch, monkeypatch):
    launch()
    with monkeypatch.context() as patch:
        patch.setattr(cache_entries, "describe_host", lambda: "another")
        assert not launch()
    assert launch()
    assert [entry.parent.stat().st_mode & 0o777 for entry in entries()] == [0o700] * 2


@pytest.mark.parametrize("change", ["owner", "mode", "symlink"])
def test_directory_that_another_user_controls_is_not_read(launch, monkeypatch, change):
    launch()
    directory = entries()[0].parent
    if change == "owner":
        other_id = os.geteuid() + 1
        directory.rename(directory.with_name(f"{other_id}-{directory.name.partition('-')[2]}"))
        monkeypatch.setattr(os, "geteuid", lambda: other_id)
    elif change == "mode":
        directory.chmod(0o770)
    else:
        directory.symlink_to(directory.rename("elsewhere").absolute())
    assert not launch()


@pytest.mark.skipif(sys.platform != "linux", reason="requires /proc/self/fd")
def test_directory_swapped_in_during_a_run_is_not_read(launch):
    launch()
    directory = entries()[0].parent
    directory.rename("planted")
    with compilation.cached():
        directory.rename("original")
        Path("planted").rename(directory)
        assert not launch()


def test_size_limit_evicts_the_oldest_entries_of_all_hosts(launch, monkeypatch):
    hosts = iter("abc")
    monkeypatch.setattr(cache_entries, "describe_host", lambda: next(hosts))
    launch()
    [oldest] = entries()
    os.utime(oldest, (0, 0))
    monkeypatch.setattr(compilation, "MAX_BYTES", int(2.5 * oldest.stat().st_size))
    assert [launch(), launch()] == [False, False]
    assert (len(entries()), oldest.exists()) == (2, False)


def test_sweep_workers_receive_the_users_cache_settings(launch):
    expected = pool._jax_settings()
    with compilation.cached():
        assert jax.config.jax_compilation_cache_dir is not None
        assert pool._jax_settings() == expected


@pytest.mark.parametrize(
    ("platform", "process_count", "expected_hit"),
    [("gpu", 2, False), ("gpu", 1, True), ("tpu", 2, True)],
)
def test_several_gpu_processes_never_hit_the_cache(
    launch, monkeypatch, request, platform, process_count, expected_hit
):
    request.addfinalizer(lambda: jax.config.update("jax_enable_compilation_cache", True))
    launch()
    with compilation.cached():
        with monkeypatch.context() as patch:
            patch.setattr(jax, "devices", lambda: [SimpleNamespace(platform=platform)])
            patch.setattr(jax, "process_count", lambda: process_count)
            patch.setattr(jax.distributed, "is_initialized", lambda: True)
            hardware.choose(Devices())
        assert launch() == expected_hit


def test_package_does_not_use_private_jax_modules():
    paths = list(Path(psro.__file__).parent.rglob("*.py", recurse_symlinks=True))
    assert any(path.name == "sharding.py" for path in paths)
    assert [path for path in paths if "jax._src" in path.read_text()] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("jax_enable_compilation_cache", False),
        ("jax_compilation_cache_dir", "theirs"),
        ("jax_compilation_cache_max_size", 0),
        (compilation.MIN_SECONDS, 100.0),
    ],
)
def test_the_users_own_settings_hold(launch, name, value):
    before = jax.config.values[name]
    try:
        jax.config.update(name, value)
        compilation_cache.reset_cache()
        launch()
        assert (entries(), jax.config.values[name]) == ([], value)
    finally:
        jax.config.update(name, before)
        compilation_cache.reset_cache()


def test_a_store_drops_what_was_used_longest_ago_and_only_its_own_files():
    store = Store(Path("store"), 4000)
    store.put("dear", bytes(500))
    Path("store/notes.txt").write_bytes(bytes(5000))
    for number in range(20):
        for path in Path("store").iterdir():  # a file's clock is coarse
            os.utime(path, (0, path.stat().st_mtime - 1))
        assert store.get("dear") == bytes(500)
        store.put(str(number), bytes(500))
        assert 5000 < sum(path.stat().st_size for path in Path("store").iterdir()) <= 9000
    assert (store.get("0"), store.get("19")) == (None, bytes(500))


def test_a_second_run_of_a_built_in_game_compiles_nothing(compilations):
    psro.train("kuhn", oracle="exact", iterations=1, quiet=True)
    compilations.clear()
    psro.train("kuhn", oracle="exact", iterations=1, seed=1, quiet=True)
    assert not compilations


def test_a_users_game_may_change_between_runs():
    class Paid(KuhnPoker):
        bonus = 0

        def init(self, chance):
            return super().init(chance)._replace(rewards=jnp.full(2, self.bonus))

    first = sharing.tree(sharing.game(Paid()))
    Paid.bonus = 1
    assert sharing.tree(sharing.game(Paid())).payoffs.sum() > first.payoffs.sum() + 1


def test_a_worker_shares_equal_games_alone(monkeypatch):
    monkeypatch.setattr(sharing, "_games", {})
    one, same, other = (sharing.game(MatrixGame([[x]])) for x in (1, 1, 2))
    assert one is same is not other
    other.perfect_recall = False
    for _ in range(2):
        with pytest.raises(NoTreeError, match="perfect recall"):
            sharing.tree(other)


@pytest.mark.parametrize(
    "command",
    [
        lambda: psro.versus(["uniform", "lowest"], env="matrix_rps"),
        lambda: psro.distil("run", "one"),
        lambda: psro.play("run"),
        lambda: psro.round_robin("chicken", ["grim"]),
    ],
)
def test_every_command_that_compiles_turns_the_cache_on(command, monkeypatch):
    def stop():
        raise InterruptedError

    monkeypatch.setattr(compilation, "_installed", stop)
    with pytest.raises(InterruptedError):
        command()
