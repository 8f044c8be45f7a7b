"""OpenVINO reports its import unless it is stopped. The process here is kept from using any socket."""

import os
import subprocess
import sys

WATCHED = """
import os, sys

def stop_at_the_network(event, _):
    if event.startswith(("socket.connect", "socket.get", "socket.send", "urllib.")):
        os.write(1, b"network\\n")
        raise OSError("no network in this test")

sys.addaudithook(stop_at_the_network)
"""


def run_at_home(home, script):
    """Return what the script printed. Variables that turn telemetry off, as CI's do, are left out."""
    kept = ("PATH", "PYTHONPATH", "SYSTEMROOT", "STCURATE_WEIGHTS")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment |= dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(home))
    return subprocess.check_output([sys.executable, "-c", WATCHED + script], env=environment, text=True)


def test_reading_an_image_loads_no_telemetry_and_leaves_nothing_at_home(models, tmp_path):
    script = f"""
import numpy, stcurate
stcurate.load({str(models["rec"])!r}, device="cpu").read(numpy.zeros((32, 64), "uint8"))
print(sorted(name for name in sys.modules if name.startswith(("openvino_telemetry", "onnxruntime", "torch"))))
"""
    assert run_at_home(tmp_path, script) == "[]\n"
    assert list(tmp_path.iterdir()) == []
