import shlex
import subprocess
import sysconfig


def compiled(source, folder, *flags):
    """The path of a shared library."""
    command = [*shlex.split(sysconfig.get_config_var("CC")), "-shared", "-fPIC", "-Wall", "-Werror", *flags]
    subprocess.run([*command, source, "-o", folder / "ops"], check=True)
    return folder / "ops"
