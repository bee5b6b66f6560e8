"""Op families, readers and compiled modules are imported by name, where PyInstaller does not see them."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

hiddenimports = [
    name
    for part in ("_core", "formats", "ops", "runtime", "feeds", "graph")
    for name in collect_submodules(f"tailrace.{part}")
]
datas = collect_data_files("tailrace", includes=["**/*.binpb", "**/*.npz"])
