import json
import subprocess
import sys
from dataclasses import dataclass, make_dataclass, replace

import pytest
from storage.trees import Box, number_of, numbered

from indirect_rec.errors import StorageError
from indirect_rec.parts import PARTS, Registration
from indirect_rec.storage import read, write
from indirect_rec.storage.manifest import read_manifest


def flip(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[:-1],
    "extended": lambda content: content + b"0",
    "flipped": lambda content: flip(content, len(content) // 2),
    "deleted": None,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("which", range(3))
def test_any_damaged_file_is_named_and_a_fresh_save_repairs_it(which, damage, tmp_path):
    write(tmp_path, numbered(1), None)
    file = [tmp_path / "manifest.json", *tmp_path.glob("*.data")][which]
    if DAMAGE[damage]:
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    else:
        file.unlink()
    with pytest.raises(StorageError, match=file.name):
        read(tmp_path)
    write(tmp_path, numbered(2), None)
    assert number_of(read(tmp_path)[0]) == 2


def test_every_byte_of_the_manifest_is_checked(tmp_path):
    write(tmp_path, Box(1), None)
    file = tmp_path / "manifest.json"
    content = file.read_bytes()
    for position in range(len(content)):
        file.write_bytes(flip(content, position))
        with pytest.raises(StorageError, match=r"manifest\.json"):
            read(tmp_path)


def test_a_writer_that_cannot_tell_whether_it_is_stale_must_overwrite(tmp_path):
    checkout = write(tmp_path, numbered(1), None)
    (tmp_path / "manifest.json").write_text("{")
    with pytest.raises(StorageError, match="overwrite=True"):
        write(tmp_path, numbered(2), checkout)
    assert write(tmp_path, numbered(2), checkout, overwrite=True).version == 2


def test_a_newer_format_is_neither_read_nor_replaced(tmp_path):
    write(tmp_path, numbered(1), None)
    file = tmp_path / "manifest.json"
    file.write_text(json.dumps({"format": "indirect-rec", "format_version": 3}))
    before = set(tmp_path.glob("*.data"))
    for call in (lambda: read(tmp_path), lambda: write(tmp_path, numbered(2), None)):
        with pytest.raises(StorageError, match=r"format version 3.*Upgrade"):
            call()
    assert set(tmp_path.glob("*.data")) == before


def test_a_manifest_cannot_point_outside_its_folder(tmp_path):
    write(tmp_path / "a", Box(1), None)
    manifest = read_manifest(tmp_path / "a")
    files = {f"a/{name}": info for name, info in manifest.files.items()}
    root = manifest.root._replace(file=f"a/{manifest.root.file}")
    (tmp_path / "manifest.json").write_bytes(replace(manifest, root=root, files=files).to_bytes())
    with pytest.raises(StorageError, match="file name"):
        read(tmp_path)


def test_a_malformed_record_behind_a_good_checksum_is_a_storage_error(tmp_path):
    write(tmp_path, Box(1), None)
    manifest = read_manifest(tmp_path)
    cut = replace(manifest, root=manifest.root._replace(size=5))
    (tmp_path / "manifest.json").write_bytes(cut.to_bytes())
    with pytest.raises(StorageError, match="malformed"):
        read(tmp_path)


def test_a_path_without_a_save_is_named(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "absent", tmp_path / "file", None):
        with pytest.raises(StorageError, match=str(path)):
            read(path)


def test_a_newer_part_is_named(tmp_path, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setitem(PARTS, "test_box", Registration(Box, 2, {}))
        write(tmp_path, Box(1), None)
    with pytest.raises(StorageError, match="'test_box' has version 2"):
        read(tmp_path)


def test_a_later_class_may_add_fields_with_defaults_and_nothing_else(tmp_path, monkeypatch):
    write(tmp_path, Box(1), None)
    grown = make_dataclass("Grown", ["value", "label", ("weight", float, 0.5)])
    monkeypatch.setitem(PARTS, "test_box", Registration(grown, 2, {}))
    assert vars(read(tmp_path)[0]) == {"value": 1, "label": "", "weight": 0.5}
    for names, misfit in [(["value"], "label"), (["value", "label", "weight"], "weight")]:
        monkeypatch.setitem(
            PARTS, "test_box", Registration(make_dataclass("Changed", names), 2, {})
        )
        with pytest.raises(StorageError, match=f"'test_box'.*'{misfit}'"):
            read(tmp_path)


PLUGIN = """
from dataclasses import make_dataclass
from indirect_rec.parts import part
part("test_plugin")(make_dataclass("Plugin", []))
"""


def save_plugin_part(module, folder, monkeypatch):
    @dataclass
    class Plugin:
        __module__ = module

    with monkeypatch.context() as elsewhere:
        elsewhere.setitem(PARTS, "test_plugin", Registration(Plugin, 1, {}))
        write(folder, Plugin(), None)


def test_a_module_outside_the_package_is_named_but_never_imported(tmp_path, monkeypatch):
    module = "indirect_rec_plugin"
    (tmp_path / f"{module}.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, module, sys)  # dataclasses look their module up
    save_plugin_part(module, tmp_path / "model", monkeypatch)
    monkeypatch.delitem(sys.modules, module)
    with pytest.raises(StorageError, match=f"'test_plugin' is unknown.*{module}"):
        read(tmp_path / "model")
    assert module not in sys.modules


def test_a_module_of_the_package_is_imported_on_demand(tmp_path, monkeypatch):
    module = "indirect_rec.late"
    (tmp_path / "late.py").write_text(PLUGIN)
    monkeypatch.setitem(sys.modules, module, sys)
    save_plugin_part(module, tmp_path / "model", monkeypatch)
    script = (
        "import indirect_rec.storage; indirect_rec.__path__.append('.');"
        "print(indirect_rec.storage.read('model')[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"Plugin()\n"
