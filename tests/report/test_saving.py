"""No fault in writing costs a run, and no rerun costs a user's edit."""

import errno
import io
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.report import page
from jaxcount.sampling.checkpoint import Checkpoint
from jaxcount.sampling.gibbs_sampler import GibbsSampler
from jaxcount.sampling.history import History
from jaxcount.storage import folders, run_folder
from jaxcount.storage.locks import claimed
from jaxcount.storage.records import read_record, users_files, write_record
from jaxcount.workflows import fitting, saving

RELEASED = Path(__file__).parent / "released"
QUICK = ("--set", "output.report=false")
_CHANGES = {"os.mkdir", "os.rename", "os.chmod", "os.remove", "os.rmdir", "fcntl.flock", "ctypes.dlopen"}
_watchers = []


def _before_each_write(event, arguments):
    if _watchers and (event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))):
        watcher = _watchers.pop()  # so that it does not see its own writes
        try:
            watcher()
        finally:
            _watchers.append(watcher)


sys.addaudithook(_before_each_write)


def watching(watcher, work):
    _watchers.append(watcher)
    try:
        work()
    finally:
        _watchers.clear()


@pytest.fixture(scope="module")
def old_and_new():
    old = jc.load(RELEASED / "format-2")
    return old, replace(old, notes=["new"])


@pytest.fixture
def quick_report(monkeypatch):
    monkeypatch.setattr(page, "fit_page", lambda fit, run: (f"page {fit.notes}", {"sizes": "<svg/>"}))


@pytest.fixture
def is_new(monkeypatch):
    """Whether a folder is the new run, once it is seen to be whole. Small stand-ins keep a hundred writes quick."""
    monkeypatch.setattr(run_folder, "_write_netcdf", lambda path, _: path.write_bytes(b"draws"))

    def check(run):
        folders.restore(run)
        record = read_record(run)
        assert all((run / name).exists() for name in record["files"] if name.endswith((".nc", ".csv")))
        assert users_files(run, "fit") == ([], [], [])  # so each file has its digest, and none passes for the user's
        return record["notes"] == ["new"]

    return check


@pytest.fixture
def config(simulated, tmp_path):
    simulated.save(tmp_path / "survey")
    return tmp_path / "survey" / "config.yaml"


@pytest.mark.parametrize("system", ["linux", "one that cannot swap two folders"])
def test_a_kill_at_any_write_leaves_a_whole_folder(old_and_new, quick_report, is_new, tmp_path, monkeypatch, system):
    (old, new), home, states = old_and_new, tmp_path / "home", []
    old.save(home / "run", report=True)
    monkeypatch.setattr(folders.sys, "platform", system)

    def work():
        new.save(home / "run", report=True)
        old.add_report(home / "run")

    watching(lambda: states.append(shutil.copytree(home, tmp_path / f"killed-{len(states)}")), work)
    assert len(states) > 30 and {is_new(state / "run") for state in states} == {False, True}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
@pytest.mark.slow
def test_a_failure_at_any_write_leaves_a_whole_folder_and_says_so(old_and_new, quick_report, is_new, tmp_path, code):
    (old, new), writes, messages = old_and_new, [], set()
    old.save(tmp_path / "old")
    old.save(tmp_path / "first" / "run")
    watching(lambda: writes.append(0), lambda: new.save(tmp_path / "first" / "run", report=True))
    for failing in range(len(writes)):
        run, count = shutil.copytree(tmp_path / "old", tmp_path / str(failing) / "run"), iter(range(999))

        def fail(failing=failing, count=count):
            if next(count) == failing:
                raise OSError(code, os.strerror(code))

        try:
            watching(fail, lambda run=run: new.save(run, report=True))
        except jc.SaveError as error:
            assert "\n" not in str(error) and os.strerror(code) in str(error)
            messages.add(saved := "The run is saved" in str(error))
            assert is_new(run) == saved
        else:  # it failed to tidy up
            assert is_new(run)
    assert messages == {False, True}


@pytest.mark.slow
def test_a_full_disk_is_an_error_and_not_a_crash(tmp_path):
    script = (
        "import resource, sys, jaxcount as jc\nfit = jc.load(sys.argv[1])\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))\n"
        "try: fit.save(sys.argv[2])\nexcept jc.SaveError as error: print(error, len(fit.groups))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, RELEASED / "format-2", tmp_path / "run"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "could not be written (File too large)" in done.stdout
    assert not list(tmp_path.iterdir())


def test_a_study_that_cannot_be_finished_keeps_the_runs_that_were_written(old_and_new, tmp_path):
    with (
        pytest.raises(jc.SaveError, match=r"\(full\) are in .*study-unfinished"),
        folders.replacing(tmp_path / "study", "select") as draft,
    ):
        old_and_new[0].save(draft / "full")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert jc.load(tmp_path / "study-unfinished" / "full").posterior.equals(old_and_new[0].posterior)


def test_draws_that_cannot_be_saved_are_kept_for_resume(command, config, fitted, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "_write_netcdf", full)
        status, _, message = command("fit", config, "--out", tmp_path / "run", *QUICK)
    assert status == 4 and "No space left" in message.splitlines()[-1] and "--resume" in message.splitlines()[-1]
    status, _, progress = command("fit", config, "--out", tmp_path / "run", "--resume", *QUICK)
    assert status == 0 and "Sampling" not in progress and "Warming" not in progress
    assert jc.load(tmp_path / "run").posterior.equals(fitted.posterior)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "survey"]


def test_a_checkpoint_that_cannot_be_written_does_not_stop_the_chains(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxcount.sampling.checkpoint._SHORTEST_WAIT", 0)
    (tmp_path / "file").touch()
    again = jc.fit(fitted.survey, checkpoint=tmp_path / "file" / "saved", progress=False)
    assert again.posterior.equals(fitted.posterior)


def test_a_failed_report_leaves_the_run(command, config, fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "fit_page", lambda *_: 1 / 0)
    status, output, message = command("fit", config, "--out", tmp_path / "run")
    assert (status, "hidden_1" in output) == (4, True)
    assert message.splitlines()[-1].endswith(f"division by zero). To try again: jaxcount report {tmp_path / 'run'}")
    assert jc.load(tmp_path / "run").posterior.equals(fitted.posterior)


@pytest.mark.parametrize("name", ["groups.csv", "report.html", "figures/sizes.svg", "run.json"])
def test_an_edited_file_is_never_overwritten(old_and_new, quick_report, command, tmp_path, name):
    old_and_new[0].save(run := tmp_path / "run", report=True)
    text = (run / name).read_text("utf-8")
    (run / name).write_text(edited := text.replace("{", '{"mine": 1,', 1) if "json" in name else text + "mine", "utf-8")
    assert command("report", run)[0] == (0 if name in ("groups.csv", "run.json") else 2)
    with pytest.raises(jc.InputError, match=f"changed after they were written \\({name}"):
        old_and_new[1].save(run)
    assert (run / name).read_text("utf-8") == edited or '"mine": 1' in (run / name).read_text("utf-8")


def test_an_edit_to_a_folder_with_no_digests_is_kept(old_and_new, tmp_path):
    run = shutil.copytree(RELEASED / "format-1", tmp_path / "run")
    (run / "groups.csv").write_text("mine")
    os.utime(run / "groups.csv", (0, 0))  # copying a folder loses the order of its times
    with pytest.warns(UserWarning, match="kept in .*run-kept"):
        old_and_new[1].save(run)
    assert (tmp_path / "run-kept" / "groups.csv").read_text() == "mine"


def test_a_file_named_as_a_checkpoint_by_mistake_is_kept(fitted, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.warns(UserWarning, match="not a checkpoint"):
        jc.fit(fitted.survey, checkpoint=tmp_path / "notes.txt", draws=20, progress=False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def _users_file(kind):
    content = io.BytesIO()
    if kind == "npy":
        np.save(content, np.arange(3))
    elif kind == "npz":
        np.savez(content, fingerprint=np.arange(3))
    else:
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("[Content_Types].xml", "mine" * 50)
    return content.getvalue()[: 100 if kind == "damaged xlsx" else None]


@pytest.mark.filterwarnings("ignore:.*not a checkpoint")
@pytest.mark.parametrize("kind", ["zip", "damaged xlsx", "npz", "npy"])
@pytest.mark.parametrize("name", ["saved", "saved.part"])
@pytest.mark.parametrize("made_before", ["load", "save", "remove"])
def test_a_checkpoint_costs_no_file_of_the_users(kind, name, made_before, tmp_path):
    checkpoint, fresh = Checkpoint(tmp_path / "saved", "settings", resume=True), History(np.zeros(3))
    steps = {
        "load": lambda: checkpoint.load(fresh) is fresh,
        "save": lambda: checkpoint.save(fresh),
        "remove": lambda: checkpoint.remove() is None,
    }
    content = _users_file(kind)
    for step, succeeds in steps.items():
        if step == made_before:
            (tmp_path / name).write_bytes(content)
        assert succeeds()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("length", [0, 100, 600, -10])
def test_a_torn_checkpoint_starts_afresh(length, tmp_path):
    checkpoint, fresh = Checkpoint(tmp_path / "saved", "settings", resume=True), History(np.zeros(3))
    checkpoint.save(fresh._replace(sweeps=5))
    assert checkpoint.load(fresh).sweeps == 5
    torn = checkpoint.path.read_bytes()[:length]
    for name in ("saved", "saved.part"):
        (tmp_path / name).write_bytes(torn)
    assert checkpoint.load(fresh) is fresh
    checkpoint.remove()
    assert not list(tmp_path.iterdir())


def test_a_folder_named_as_a_checkpoint_is_refused(tmp_path):
    with pytest.raises(jc.InputError, match="is not a file"):
        Checkpoint(tmp_path, "settings", resume=True).load(History(np.zeros(3)))


def test_a_report_goes_into_no_run_but_its_own(old_and_new, quick_report, tmp_path):
    fit = old_and_new[0]
    biased, more_biased = (fit.rescale(bias={"hidden_1": {"transmission_rate": rate}}) for rate in (0.8, 0.5))
    biased.save(tmp_path / "run")
    shutil.copytree(RELEASED / "format-1", tmp_path / "older")
    with folders.replacing(tmp_path / "study", "select") as draft:
        write_record(draft, "select", {})
    for stranger, folder in ((fit, "run"), (more_biased, "run"), (fit, "older"), (fit, "study")):
        with pytest.raises(jc.InputError, match="holds other results"):
            stranger.report(tmp_path / folder / "report.html")
    assert not list(tmp_path.glob("*/report.html"))
    for owner, folder in ((biased, "run"), (jc.load(tmp_path / "run"), "run"), (jc.load(tmp_path / "older"), "older")):
        owner.report(tmp_path / folder / "report.html")
        assert "report.html" in read_record(tmp_path / folder)["files"]


@pytest.mark.parametrize("name", ["study", "mine, so it is left alone"])
def test_a_study_whose_folder_is_taken_while_it_is_written_is_saved_whole(old_and_new, tmp_path, name):
    def save(folder):
        with folders.replacing(folder, "select") as draft:
            old_and_new[0].save(draft / "full")
            write_record(draft, "select", {})
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "notes.txt").write_text("mine")

    with pytest.raises(saving.SavedElsewhere, match=r"since .* wrote \(notes.txt\)\.$"):
        saving.save_somewhere(save, tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, f"{name}-new"]
    assert read_record(tmp_path / f"{name}-new")["files"] == ["full"]


def test_a_log_that_cannot_be_written_stops_nothing(command, config, quick_report, tmp_path, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        patch.setattr(sys, "stderr", closed)
        assert command("fit", config, "--out", tmp_path / "run")[0] == 0
    assert (tmp_path / "run" / "report.html").exists()


def test_an_experiment_keeps_draws_that_it_cannot_save(simulated, tmp_path, monkeypatch):
    settings = {"grid": {"sampler.seed": [1]}, "draws": 50, "progress": False}
    with monkeypatch.context() as patch, pytest.raises(jc.SaveError, match="draws are kept"):
        patch.setattr(run_folder, "_write_netcdf", lambda *_: os.write(-1, b""))
        jc.experiment(simulated.survey, tmp_path / "out", **settings)
    monkeypatch.setattr(GibbsSampler, "advance", None)
    assert len(jc.experiment(simulated.survey, tmp_path / "out", **settings)) == 1


def test_an_edit_made_while_sampling_costs_neither_side(command, config, fitted, tmp_path, monkeypatch):
    fitted.save(run := tmp_path / "run")

    def fit_while_editing(*arguments):
        (run / "groups.csv").write_text("mine")
        return fitting.fit_problem(*arguments)

    monkeypatch.setattr(saving, "fit_problem", fit_while_editing)
    status, _, message = command("fit", config, "--out", run, *QUICK)
    assert (status, (run / "groups.csv").read_text()) == (4, "mine") and "run-new" in message
    assert jc.load(tmp_path / "run-new").converged


def test_an_experiments_table_is_the_users_once_edited(simulated, tmp_path):
    settings = {"grid": {"sampler.seed": [1]}, "draws": 50, "progress": False}
    jc.experiment(simulated.survey, tmp_path / "out", **settings)
    (tmp_path / "out" / "experiment.csv").write_text("mine")
    with pytest.raises(jc.InputError, match="experiment.csv"):
        jc.experiment(simulated.survey, tmp_path / "out", **settings)


def test_two_fits_cannot_share_a_folder(command, config, old_and_new, tmp_path):
    holding, finished = threading.Event(), threading.Event()

    def other_fit():
        with claimed(tmp_path / "run"), folders.replacing(tmp_path / "run", "fit") as draft:
            holding.set()
            finished.wait(60)
            shutil.copytree(RELEASED / "format-2", draft, dirs_exist_ok=True)

    (thread := threading.Thread(target=other_fit)).start()
    holding.wait(60)
    status, _, message = command("fit", config, "--out", tmp_path / "run", *QUICK)
    finished.set()
    thread.join()
    assert status == 2 and "another jaxcount is writing here" in message and "Sampling" not in message
    assert jc.load(tmp_path / "run").groups.equals(old_and_new[0].groups)


@pytest.mark.parametrize("release", ["format-1", "format-2", "this"])
def test_sorting_a_table_changes_nothing_that_is_loaded(release, old_and_new, tmp_path):
    run = tmp_path / "run"
    old_and_new[0].save(run) if release == "this" else shutil.copytree(RELEASED / release, run)
    before, names = jc.load(run), [path.stem for path in run.glob("*.csv")]
    for name in names:
        header, *rows = (run / f"{name}.csv").read_text("utf-8").splitlines()
        (run / f"{name}.csv").write_text("\n".join([header, *reversed(rows)]), "utf-8-sig")
    after = jc.load(run)
    for name in names:
        pd.testing.assert_frame_equal(getattr(after, name), getattr(before, name))
    if release != "this":
        table = pd.read_csv(run / "groups.csv")
        for damaged in (table[1:], table.drop(columns="size_low"), table.assign(size="14,256")):
            damaged.to_csv(run / "groups.csv", index=False)
            with pytest.raises(jc.InputError, match="groups.csv is missing or damaged"):
                jc.load(run)
