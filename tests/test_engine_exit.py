import subprocess
import sys

SCRIPT = """
import multiprocessing
from stcurate.engine import LocalEngine

def work():
    print(list(LocalEngine(1).map(abs, [-1])), flush=True)

if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join(60)
    print(child.exitcode)
    child.kill()
"""


def test_a_child_of_multiprocessing_does_not_wait_for_idle_workers(tmp_path):
    (tmp_path / "sweep.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "sweep.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[1]\n0\n", "")
