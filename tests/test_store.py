import errno
import json
import os
import random
import subprocess
import sys
import time

import psutil
import pytest
import safetensors
import torch
from jupyter_client.manager import start_new_kernel
from small import assert_identical, sample, smoke, stop_at, weights_of

import fedlab_kit as fk
from fedlab_kit.paths import runs_folder


def stage_folder(result, role="train"):
    return runs_folder() / "stages" / result.record["stages"][role]["key"]


def test_a_run_is_loaded_the_second_time_with_its_networks():
    first, second = smoke("fedcl"), smoke("fedcl")
    assert (first.loaded, second.loaded, smoke("fedcl", store=False).loaded) == (False, True, False)
    assert second.history.equals(first.history)
    assert list(first.history)[:5] == ["round", "loss", "accuracy", "bytes_sent", "seconds"]
    assert_identical(weights_of(second), weights_of(first))
    assert_identical(weights_of(fk.runs.load(first.key)), weights_of(first))
    assert first.data["fingerprint"] == sample().fingerprint


def test_store_false_writes_nothing():
    smoke(store=False)
    assert not runs_folder().exists()


def test_the_store_holds_only_json_and_safetensors_and_no_earlier_round():
    result = smoke("fedmoco")
    for file in (file for file in runs_folder().rglob("*") if file.is_file() and file.suffix != ".lock"):
        if file.suffix == ".json":
            assert json.loads(file.read_text())["format"] == 1
        else:
            assert safetensors.deserialize(file.read_bytes())
    names = {file.name.removesuffix(".3.safetensors") for file in stage_folder(result).iterdir()}
    assert names == {"manifest.json", "server", "probe", "client-0", "client-1", "client-2"}


def flip_last_byte(content):
    return content[:-1] + bytes([content[-1] ^ 1])


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("manifest.json", lambda content: content[:50]),
        ("manifest.json", lambda _: b"[1, 2]"),
        ("manifest.json", lambda _: b'{"name": "some web app"}'),
        ("manifest.json", lambda content: content.replace(b'"accuracy"', b'"accuracx"')),
        ("server*", lambda content: content[:-9]),
        ("server*", flip_last_byte),
        ("server*", lambda _: b"cos\nsystem\n(S'exit 1'\ntR."),  # a pickle
        ("server*", None),
    ],
)
def test_a_damaged_stage_is_named_set_aside_and_trained_again(pattern, damage):
    first = smoke(rounds=1)
    expected, file = weights_of(first), next(stage_folder(first).glob(pattern))
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with pytest.warns(UserWarning, match=f"damaged.*{stage_folder(first).name}"):
        again = smoke(rounds=1)
    assert not again.loaded
    assert_identical(weights_of(again), expected)
    assert len(list((runs_folder() / "damaged").iterdir())) == 1


def test_foreign_files_and_a_damaged_record_lose_nothing():
    result = smoke(rounds=1)
    for folder in (runs_folder() / "runs", runs_folder() / "stages", stage_folder(result)):
        (folder / ".DS_Store").write_text("x")
    (runs_folder() / "runs" / f"{result.key}.json").write_text("{")
    with pytest.warns(UserWarning, match=result.key):
        assert fk.runs.stored().empty
    assert smoke(rounds=1).loaded
    assert list(fk.runs.stored().index) == [result.key]


def test_a_newer_format_is_refused_and_left_alone():
    manifest = stage_folder(smoke(rounds=1)) / "manifest.json"
    manifest.write_text(newer := manifest.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(ValueError, match="newer fedlab-kit"):
        smoke(rounds=1)
    assert manifest.read_text() == newer


@pytest.mark.parametrize("writes", [0, 8, 12])
def test_a_full_disk_loses_no_finished_round(writes, monkeypatch):
    left = iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"Could not write .*No space left"):
        patch.setattr(os, "fsync", fsync)
        smoke("fedmoco")
    rounds = []
    resumed = smoke("fedmoco", watch=lambda _, rows: rounds.append(len(rows)))
    assert rounds == ([2, 3] if writes else [1, 2, 3])
    assert_identical(weights_of(resumed), weights_of(smoke("fedmoco", store=False)))


def test_listing_and_deleting_keeps_what_another_run_shares():
    whole, part = smoke("fedcl"), smoke("fedcl", last_stage="fine_tune")
    with pytest.raises(KeyboardInterrupt):
        smoke(watch=stop_at("pretrain", 1))
    table = fk.runs.stored()
    assert sorted(table["finished"]) == [False, True, True]
    assert table.loc[whole.key, "accuracy"] == whole.accuracy
    assert table.loc[part.key, "megabytes"] < table.loc[whole.key, "megabytes"] < fk.runs.megabytes()
    with pytest.raises(ValueError, match=f"Did you mean '{whole.key}'"):
        fk.runs.delete(part.key, whole.key[:-1])
    with fk.runs.Store().lock(stage_folder(whole, "distill").name), pytest.raises(ValueError, match="nothing was"):
        fk.runs.delete(whole.key)
    fk.runs.delete(whole.key)
    assert not stage_folder(whole, "distill").exists()
    assert smoke("fedcl", last_stage="fine_tune").loaded
    fk.runs.delete(*fk.runs.stored().index)
    assert fk.runs.megabytes() == 0


# The child imports first, says so, and trains once told to: a kill then lands in training, not in importing.
CHILD = """
import json, os, signal, sys, torch, fedlab_kit as fk
torch.set_num_threads(int(sys.argv[3]))
fk.run(sys.argv[1], scale="smoke", rounds=1, store=False)
saves, replace = int(sys.argv[2]), os.replace
def die_while_saving(*paths):
    global saves
    if (saves := saves - 1) == 0:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    replace(*paths)
os.replace = die_while_saving
print("ready", flush=True)
input()
print(json.dumps(fk.run(sys.argv[1], scale="smoke", rounds=6, distill_epochs=4, fine_tune_epochs=30).loaded))
"""
LONGER = {"rounds": 6, "distill_epochs": 4, "fine_tune_epochs": 30}


def child(method, die_at_save=0):
    command = [sys.executable, "-c", CHILD, method, str(die_at_save), str(torch.get_num_threads())]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def start(*children):
    for process in children:
        assert process.stdout.readline() == "ready\n"
    for process in children:
        process.stdin.write("\n")


def test_two_processes_asking_for_one_run_both_get_it():
    children = [child("fedbyol"), child("fedbyol")]
    start(*children)
    assert [process.wait() for process in children] == [0, 0]
    stored = smoke("fedbyol", **LONGER)
    assert stored.loaded
    assert_identical(weights_of(stored), weights_of(smoke("fedbyol", store=False, **LONGER)))


@pytest.mark.parametrize("kill", [pytest.param(n, marks=[pytest.mark.long] * (n >= 3)) for n in range(20)])
def test_a_killed_run_ends_like_an_uninterrupted_one(kill):
    draw = random.Random(kill)
    method, stage = [("fedcl", "fine_tune"), ("fedu", "train"), ("fedcl", "distill"), ("fedcl", "train")][kill % 4]
    if kill % 3 == 1:  # between writing a file and swapping it in
        process = child(method, die_at_save=draw.randint(2, 37))
        start(process)
    else:
        start(process := child(method))
        while process.poll() is None and not list(runs_folder().glob(f"stages/{stage}-*")):
            time.sleep(0.002)
        time.sleep(draw.uniform(0, 0.2))
        process.kill()
    assert process.wait() != 0
    resumed = smoke(method, **LONGER)
    assert not resumed.loaded
    assert_identical(weights_of(resumed), weights_of(smoke(method, store=False, **LONGER)))


def test_memory_stays_flat_over_500_clients_and_over_repeats():
    process, used = psutil.Process(), []

    class Watched(fk.methods.find("fedbyol")):
        def end_turn(self, message, images, turn):
            self.note()
            return {}

    Watched.note = staticmethod(lambda: used.append(process.memory_info().rss / 2**20))
    with pytest.warns(UserWarning, match="trained anew"):
        smoke(Watched, clients=500, train_images=1000, rounds=1, width=1, partition="iid")
    assert len(used) == 500
    assert max(used[50:]) - used[50] < 60  # keeping each upload or state would add over 200 MB

    used.clear()
    for _ in range(10):
        fk.run(scale="smoke", rounds=1, store=False, progress=False)
        used.append(process.memory_info().rss / 2**20)
    assert used[-1] - used[2] < 40  # keeping each run's data set would add 77 MB


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs a cap on memory")
def test_settings_that_cannot_fit_are_refused_under_a_cap():
    script = """
import psutil, fedlab_kit as fk
fk.run, fk.models.encoder("resnet18", width=0.1)
cap = psutil.Process().memory_info().vms + 2**30
psutil.Process().rlimit(psutil.RLIMIT_AS, (cap, cap))
fk.run("fedcl", scale="paper")
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "ValueError: The train stage needs about" in error
    assert "never shrinks a batch" in error


def test_jupyters_stop_button_leaves_the_kernel_usable_and_the_run_resumable():
    manager, kernel = start_new_kernel(startup_timeout=120)

    def outcome(code):
        """`reply=True` skips the answers to earlier requests, which a slow start leaves behind."""
        return kernel.execute(code, reply=True, timeout=300)["content"]

    def rounds_stored():
        return max(
            (len(json.loads(f.read_bytes())["history"]) for f in runs_folder().glob("stages/*/*.json")), default=0
        )

    try:
        assert outcome("import fedlab_kit as fk; request = dict(scale='smoke', rounds=20)")["status"] == "ok"
        kernel.execute("fk.run('fedbyol', **request)", stop_on_error=False)
        while rounds_stored() < 2 and not kernel.shell_channel.msg_ready():
            time.sleep(0.01)
        manager.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=300)["content"]["ename"] == "KeyboardInterrupt"
        assert 2 <= rounds_stored() < 20
        again = """
resumed, whole = fk.run('fedbyol', **request), fk.run('fedbyol', store=False, **request)
assert resumed.history.loss.equals(whole.history.loss)
"""
        assert outcome(again)["status"] == "ok"
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
