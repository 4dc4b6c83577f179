"""haul as a guest in a program's process: signals, threads, forks, the exit, and what it shows."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from jupyter_client.manager import run_kernel

import haul

COMMAND = Path(sys.executable).with_name("haul")


@pytest.mark.parametrize("options", ["", "shards=True, chunk=1"])
def test_ctrl_c_stops_a_download_with_its_place_saved(options, origin, start, run):
    call = f"haul.download([url(1), url('held')], 'out', jobs=1, {options})"
    program = start(f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {call}")
    origin.wait_for("/held")
    origin.settled()
    program.send_signal(signal.SIGINT)
    assert program.communicate(timeout=20)[1].endswith("KeyboardInterrupt\n")

    origin.released.set()
    assert run(f"result = {call}; print(result.done, result.kept)") == "2 1\n"
    assert origin.requests.count("/1") == 1


@pytest.mark.parametrize(
    "call",
    ["list(haul.fetch([url('held')]))", "haul.download(input=url('held'))", "list(haul.fetch(input=url('held')))"],
)
def test_ctrl_c_ends_any_wait(call, origin, start):
    program = start(f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {call}")
    origin.wait_for("/held")
    program.send_signal(signal.SIGINT)
    assert program.communicate(timeout=20)[1].endswith("KeyboardInterrupt\n")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_thread_starts_at_import_and_none_stays_and_no_signal_is_taken(run):
    run("""
        import os, time
        def threads():
            return len(os.listdir("/proc/self/task"))
        def handled():
            (line,) = (line for line in open("/proc/self/status") if line.startswith("SigCgt"))
            # The C library takes signals above the first 31 for its threads.
            return int(line.split()[1], 16) % 2**31
        before = handled()
        unstarted = haul.fetch([url(1)])
        assert threads() == 1
        haul.download([url(1)], "out")
        haul.download([url(1)], "shards", shards=True)
        next(haul.fetch(map(url, range(5000))))
        assert handled() == before
        while threads() > 1:
            time.sleep(0.01)
    """)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_can_use_it_while_their_parent_does(method, run):
    run(f"""
        import multiprocessing, warnings
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        def work(number):
            return haul.download([url(number)], f"out{{number}}").done, next(haul.fetch([url(number)])).data
        if __name__ == "__main__":
            parents = haul.fetch([url(0), url("slow")], ordered=True)
            next(parents)
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                assert pool.map(work, range(6)) == [(1, b"/%d" % number) for number in range(6)]
            assert next(parents).data == b"/slow"
    """)


def test_a_forked_process_refuses_its_parents_fetch_and_leaves_it_whole(run):
    run("""
        import os, sys, warnings
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        items = haul.fetch([url(0), url("slow")], ordered=True)
        next(items)
        if os.fork() == 0:
            try:
                next(items)
            except haul.UsageError:
                sys.exit(0)
            sys.exit(1)
        assert os.wait()[1] == 0
        assert next(items).data == b"/slow"
    """)


def test_a_bucket_can_be_written_before_and_after_a_fork(bucket, run):
    run("""
        import os, warnings
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        assert haul.download([("parent", url(1))], "s3://bucket/a").done == 1
        if os.fork() == 0:
            assert haul.download([("child", url(2))], "s3://bucket/b").done == 1
            assert next(haul.fetch(["s3://bucket/a/parent"])).data == b"/1"
        else:
            assert os.wait()[1] == 0
    """)
    with urllib.request.urlopen(bucket) as listing:
        assert b"<Key>b/child</Key>" in listing.read()


def test_the_interpreter_exits_quietly_with_unfinished_work(run):
    run("""
        import itertools, threading, time
        threading.Thread(target=haul.download, args=([url("held")], "out"), daemon=True).start()
        threading.Thread(target=lambda: [0 for _ in haul.fetch(map(url, itertools.count()))], daemon=True).start()
        items = iter(haul.fetch([url(1), url("held")]))
        next(items)
        time.sleep(0.3)
    """)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("haul.download([url(1), url('slow')], 'out')", ["1 of 2", "Saved 2 files"]),
        ("list(haul.fetch([url(1), url('slow')], progress=True))", ["1 of 2"]),
        ("haul.download([url(1), url('slow')], 'out', quiet=True)", []),
    ],
)
def test_progress_shows_in_a_terminal(call, expected, start):
    screen, terminal = pty.openpty()
    program = start(call, stderr=terminal)
    os.close(terminal)
    shown = b""
    # Reading fails once the program has closed its end.
    with contextlib.suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert program.wait() == 0
    assert bool(shown) == bool(expected)
    assert all(text in shown.decode() for text in expected), shown


def test_progress_shows_in_a_notebook(url):
    messages = []
    with run_kernel(kernel_name="python3") as kernel:
        cell = f"import haul; haul.download({[url(1), url('slow')]}, 'out');"
        kernel.execute_interactive(cell, output_hook=messages.append, timeout=60)
    shown = [message for message in messages if message["msg_type"].endswith("display_data")]
    assert [message["msg_type"] for message in shown[:2]] == ["display_data", "update_display_data"]
    assert "<progress" in shown[0]["content"]["data"]["text/html"]
    assert shown[-1]["content"]["data"]["text/plain"].startswith("Saved 2 files")


def test_the_package_has_the_command(origin, url, files):
    assert subprocess.check_output([COMMAND, "--version"], text=True) == f"haul {haul.__version__}\n"
    assert subprocess.run([sys.executable, "-m", "haul", url(1), url("gone"), "-d", "out"]).returncode == 1
    assert files() == {"1": b"/1"}

    command = subprocess.Popen([COMMAND, url("held")], stderr=subprocess.PIPE, text=True)
    origin.wait_for("/held")
    origin.settled()
    command.send_signal(signal.SIGINT)
    assert command.communicate(timeout=20)[1].endswith("Interrupted. Run the same command to go on.\n")
    assert command.returncode == 130
