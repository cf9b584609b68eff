"""Finding Micro-Manager, and saying why it does not load."""

import shutil
import subprocess
import sys

import pytest

from acquisition.errors import UserError
from acquisition.micromanager import install
from tests.rig.helpers import ADAPTERS

(DEMO,) = ADAPTERS.glob("*mmgr_dal_DemoCamera*")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    for name in ("PROGRAMFILES", "HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("MICROMANAGER_PATH", raising=False)
    return tmp_path


def test_an_installation_comes_before_the_test_adapters(programs, monkeypatch):
    (programs / "Micro-Manager-data").mkdir()
    assert install.find_folder(None) == ADAPTERS
    (folder := programs / "Micro-Manager-2.0").mkdir()
    (folder / "mmgr_dal_PCO_Camera.dll").touch()
    assert install.find_folder(None) == folder
    monkeypatch.setenv("MICROMANAGER_PATH", str(ADAPTERS))
    assert install.find_folder(None) == ADAPTERS.resolve()


def test_what_is_missing_is_named_with_its_option(tmp_path, monkeypatch):
    monkeypatch.delenv("MICROMANAGER_PATH", raising=False)
    monkeypatch.setattr(install, "usual_folders", list)
    with pytest.raises(UserError, match=r"--mm-dir.*--mm-config"):
        install.find_folder(None)
    with pytest.raises(UserError, match="holds no Micro-Manager device adapters"):
        install.find_folder(tmp_path)
    with pytest.raises(UserError, match=r"lab\.cfg.*MMConfig_demo\.cfg"):
        install.find_config(ADAPTERS, tmp_path / "lab.cfg")


def load(folder, adapter="DemoCamera"):
    (folder / "lab.cfg").write_text(f"Device,Camera,{adapter},DCam\n")
    with pytest.raises(UserError) as caught:
        install.start_core(folder, folder / "lab.cfg")
    return str(caught.value)


def test_a_missing_or_broken_adapter_is_named(tmp_path):
    assert "has no adapter Vendor" in load(tmp_path, "Vendor")
    (tmp_path / DEMO.name.replace("DemoCamera", "Vendor")).write_text("not a library")
    assert "install the maker's driver" in load(tmp_path, "Vendor")


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("cc"), reason="builds an adapter with cc")
@pytest.mark.parametrize(
    ("version", "cure"),
    [
        (71, "pip install pymmcore==11.2.1.71.0"),
        (99, "pip install -U pymmcore"),
        (60, "a newer Micro-Manager"),
    ],
)
def test_an_interface_mismatch_comes_with_its_cure(tmp_path, version, cure):
    code = f"long GetModuleVersion() {{return 10;}} long GetDeviceInterfaceVersion() {{return {version};}}"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / DEMO.name]
    subprocess.run(command, input=code, text=True, check=True)
    message = load(tmp_path)
    assert f"device interface {version}" in message
    assert cure in message


def test_matching_adapters_raise_no_alarm():
    assert install.interface_version(DEMO) is not None
    assert install.mismatch(DEMO) is None
